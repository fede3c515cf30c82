// Where the reader is: `#/VIEW/…`, so that links, reloads and the back button work.

import { Cell } from "./cell.ts";

function read(): string[] {
  try {
    return location.hash.split("/").slice(1).map(decodeURIComponent);
  } catch {
    return [];
  }
}

export const route = new Cell(read());
addEventListener("hashchange", () => {
  route.value = read();
});

export const link = (...path: string[]): string => `#/${path.map(encodeURIComponent).join("/")}`;

export function go(...path: string[]): void {
  location.hash = link(...path);
}
