// A value that lives outside any component, and renders again those that use it.

import { useLayoutEffect, useReducer } from "preact/hooks";

export class Cell<T> {
  #value: T;
  readonly #listeners = new Set<() => void>();

  constructor(value: T) {
    this.#value = value;
  }

  get value(): T {
    return this.#value;
  }

  set value(value: T) {
    if (value === this.#value) return;
    this.#value = value;
    for (const listener of this.#listeners) listener();
  }

  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

export function useCell<T>(cell: Cell<T>): T {
  const [, render] = useReducer<number, void>((count) => count + 1, 0);
  const rendered = cell.value;
  useLayoutEffect(() => {
    if (cell.value !== rendered) render();
    return cell.subscribe(render);
  }, [cell]);
  return rendered;
}

/** Gives the same cell for the same key. */
export function cellsBy<T>(make: (key: string) => Cell<T>): (key: string) => Cell<T> {
  const cells = new Map<string, Cell<T>>();
  return (key) => {
    const cell = cells.get(key) ?? make(key);
    cells.set(key, cell);
    return cell;
  };
}

/** One that outlasts a reload, where the browser allows that. */
export function savedCell<T extends string>(area: "localStorage" | "sessionStorage", name: string, usual: T): Cell<T> {
  const attempt = <R>(use: (storage: Storage) => R) => {
    try {
      return use(window[area]);
    } catch {
      return undefined;
    }
  };
  const key = `pbot:${name}`;
  const cell = new Cell(attempt((storage) => storage.getItem(key) as T | null) ?? usual);
  cell.subscribe(() =>
    attempt((storage) => (cell.value === usual ? storage.removeItem(key) : storage.setItem(key, cell.value))),
  );
  return cell;
}
