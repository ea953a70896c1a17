// JSON whose numbers keep the digits that they were written with. JSON.parse alone rounds 9007199254740993.

export const canParseExactly = "rawJSON" in JSON;

/** A number that JavaScript would spell differently. It shows and is sent as written, and still does arithmetic. */
class ExactNumber {
  constructor(source) {
    this.source = source;
  }

  toString() {
    return this.source;
  }

  valueOf() {
    return Number(this.source);
  }

  toJSON() {
    return JSON.rawJSON(this.source);
  }
}

export function parse(text) {
  return JSON.parse(text, (_key, value, { source }) =>
    typeof value === "number" && String(value) !== source ? new ExactNumber(source) : value,
  );
}

export function isObject(value) {
  return value !== null && typeof value === "object" && !Array.isArray(value) && !(value instanceof ExactNumber);
}
