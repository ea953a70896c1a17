// Shortcuts. None of them decides or cancels anything.

const SHORTCUTS = {
  "/": () => document.querySelector("main input[type=search]")?.focus(),
  n: () => document.querySelector("[aria-keyshortcuts=n]")?.click(),
  j: () => focusRow(+1),
  k: () => focusRow(-1),
};

export function listenForShortcuts() {
  addEventListener("keydown", (event) => {
    const typing = event.target.closest("input, textarea, select, dialog");
    if (typing || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(SHORTCUTS, event.key)) return;
    event.preventDefault();
    SHORTCUTS[event.key]();
  });
}

function focusRow(direction) {
  const rows = [...document.querySelectorAll("main [data-row]")];
  rows[Math.max(0, rows.indexOf(document.activeElement) + direction)]?.focus();
}
