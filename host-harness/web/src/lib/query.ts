// Reading from the engine, and staying up to date.

import { useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { Cell, useCell } from "./cell.ts";
import { type Change, onChange } from "./feed.ts";
import { type Input, read } from "./transport.ts";

const MIN_PAUSE_MS = 120;

export interface Query<T> {
  /** The last good answer, which is kept through an error. */
  data?: T;
  error?: Error;
  reload(): void;
}

/** Which changes matter: by default all, and with `false` none. */
export type Follow = false | ((change: Change) => boolean);

/**
 * Runs `load` now and after changes, one at a time, and rests longer after a slow one. `load` is given its last
 * answer. Another `key` starts afresh; without one, nothing is loaded.
 */
export function useLoad<T>(key: string | undefined, load: (last?: T) => Promise<T>, follow?: Follow): Query<T> {
  const { cell, start } = useMemo(() => {
    let [isWanted, isBusy, isOver] = [false, false, key === undefined];
    const reload = async () => {
      isWanted = true;
      if (isBusy) return;
      isBusy = true;
      while (isWanted && !isOver) {
        isWanted = false;
        const [began, last] = [performance.now(), cell.value.data];
        cell.value = await load(last).then(
          (data) => ({ data, reload }),
          (error) => ({ data: last, error, reload }),
        );
        const pause = Math.min(Math.max(MIN_PAUSE_MS, 2 * (performance.now() - began)), 2000);
        await new Promise((resolve) => setTimeout(resolve, pause));
      }
      isBusy = false;
    };
    const cell = new Cell<Query<T>>({ reload });
    const start = () => {
      reload();
      const stop = onChange((change) => follow !== false && (!change || !follow || follow(change)) && reload());
      return () => {
        isOver = true;
        stop();
      };
    };
    return { cell, start };
  }, [key]);
  useLayoutEffect(start, [start]);
  return useCell(cell);
}

/** A command's result. With no `input`, it is not called. */
export function useQuery<T>(command: string, input: Input | undefined, follow?: Follow): Query<T> {
  return useLoad(input && command + JSON.stringify(input), () => read<T>(command, input), follow);
}

export const ofType =
  (...types: string[]) =>
  (change: Change): boolean =>
    types.includes(change.type);

/** Follows only the page's own writes, and the regular refresh. */
export const unannounced = ofType();

/** `value`, once it has stopped changing. */
export function useSettled<T>(value: T, delayMs = 200): T {
  const [settled, settle] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => settle(value), delayMs);
    return () => clearTimeout(timer);
  }, [value, delayMs]);
  return settled;
}

/** An action that takes time and can fail. `run` says whether it succeeded, and ignores a second press. */
export function useAction() {
  const [state, setState] = useState<{ isBusy?: boolean; error?: Error }>({});
  const lock = useMemo(() => ({ isHeld: false }), []);
  const run = async (work: () => unknown): Promise<boolean> => {
    if (lock.isHeld) return false;
    lock.isHeld = true;
    setState({ isBusy: true });
    try {
      await work();
      setState({});
      return true;
    } catch (error) {
      setState({ error: error as Error });
      return false;
    } finally {
      lock.isHeld = false;
    }
  };
  return { ...state, run };
}
