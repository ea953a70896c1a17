// A value that lives outside the components, which redraw when it changes.

import { useLayoutEffect, useState } from "./preact.js";

export function watched(value) {
  return {
    value,
    watchers: new Set(),
    set(next) {
      this.value = next;
      for (const watcher of this.watchers) watcher(next);
    },
  };
}

export function useWatched(source) {
  const [, redraw] = useState(source.value);
  useLayoutEffect(() => {
    source.watchers.add(redraw);
    return () => source.watchers.delete(redraw);
  }, [source]);
  return source.value;
}
