// Dialogs, and the fields of their forms.

import { X } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { Cell } from "../lib/cell.ts";
import { useAction } from "../lib/query.ts";
import { common } from "../lib/words.ts";
import { Button, Notice, type Parent } from "./basics.tsx";

/** The dialog that is open. The shell shows it. */
export const dialog = new Cell<VNode | undefined>(undefined);

export function openDialog(content: VNode): void {
  dialog.value = content;
}

function closeDialog(): void {
  dialog.value = undefined;
}

interface DialogProps extends Parent {
  title: string;
  isWide?: boolean;
}

export function Dialog({ title, isWide, children }: DialogProps) {
  const [element, id] = [useRef<HTMLDialogElement>(null), useId()];
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    element.current?.showModal();
    element.current?.querySelector<HTMLElement>("input, textarea, select")?.focus();
    return () => queueMicrotask(() => opener?.focus());
  }, []);
  return (
    <dialog ref={element} class={isWide ? "wide" : ""} aria-labelledby={id} onClose={closeDialog}>
      <header class="row">
        <h2 id={id} class="grow clip">
          {title}
        </h2>
        <Button kind="quiet" icon={X} label={common.close} onClick={closeDialog} />
      </header>
      {children}
    </dialog>
  );
}

/** What a form holds. A field that is blank, or not there, is absent. */
export class Values {
  readonly data: FormData;

  constructor(form: HTMLFormElement) {
    this.data = new FormData(form);
  }

  text(name: string): string | undefined {
    const value = this.data.get(name);
    return typeof value === "string" && value.trim() ? value : undefined;
  }

  texts(...names: string[]): Record<string, string | undefined> {
    return Object.fromEntries(names.map((name) => [name, this.text(name)]));
  }

  number(name: string): number | undefined {
    return this.text(name) === undefined ? undefined : Number(this.text(name));
  }

  /** Names that were written with commas or spaces between them. */
  names(name: string): string[] | undefined {
    return this.text(name)?.match(/[^\s,，]+/g) ?? undefined;
  }
}

interface FormProps extends DialogProps {
  submit: string;
  isDanger?: boolean;
  isBlocked?: boolean;
  /** If this fails, the form stays open and shows why. */
  onSubmit(values: Values): unknown;
}

/** A field that the browser refuses must be seen, even in a closed section. */
function reveal(event: Event): void {
  (event.target as Element).closest("details")?.setAttribute("open", "");
}

export function FormDialog({ title, isWide, submit, isDanger, isBlocked, onSubmit, children }: FormProps) {
  const { isBusy, error, run } = useAction();
  const send = async (event: SubmitEvent) => {
    event.preventDefault();
    const [values, own] = [new Values(event.currentTarget as HTMLFormElement), dialog.value];
    if ((await run(() => onSubmit(values))) && dialog.value === own) closeDialog();
  };
  return (
    <Dialog title={title} isWide={isWide}>
      <form onSubmit={send} onInvalidCapture={reveal}>
        <div class="fields">{children}</div>
        {error && <Notice>{error.message}</Notice>}
        <footer class="row">
          <Button onClick={closeDialog}>{common.cancel}</Button>
          <button
            type="submit"
            class={`button ${isDanger ? "danger" : "primary"}`}
            aria-busy={isBusy}
            disabled={isBlocked}
          >
            {submit}
          </button>
        </footer>
      </form>
    </Dialog>
  );
}

/** Asks before something that cannot be undone. */
export function confirm(title: string, text: string, submit: string, act: () => unknown): void {
  openDialog(
    <FormDialog title={title} submit={submit} isDanger onSubmit={act}>
      <p>{text}</p>
    </FormDialog>,
  );
}

interface FieldProps {
  label: string;
  name: string;
  /** What it holds at first. */
  value?: string | number;
  hint?: string;
  placeholder?: string;
  required?: boolean;
  /** Makes it a text area. */
  rows?: number;
  /** Makes it a whole number. */
  range?: [number, number];
  /** Makes it a choice, of values and their labels. */
  options?: [string, string][];
  onChange?(value: string): void;
}

export function Field({ label, hint, value, rows, range, options, onChange, ...rest }: FieldProps) {
  const id = useId();
  const onInput = (event: Event) => onChange?.((event.currentTarget as HTMLInputElement).value);
  const shared = { ...rest, id, onInput, "aria-describedby": hint && `${id}-hint` };
  const defaultValue = value?.toString();
  let control: ComponentChildren = <input {...shared} defaultValue={defaultValue} autocomplete="off" />;
  if (rows) control = <textarea {...shared} rows={rows} defaultValue={defaultValue} />;
  if (range) control = <input {...shared} type="number" min={range[0]} max={range[1]} defaultValue={defaultValue} />;
  if (options) control = <Select {...shared} options={options} first={defaultValue} />;
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {control}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

function Select({ options, first, ...rest }: { options: [string, string][]; first?: string }) {
  const element = useRef<HTMLSelectElement>(null);
  useLayoutEffect(() => {
    if (element.current && first !== undefined) element.current.value = first;
  }, []);
  return (
    <select {...rest} ref={element}>
      <Options options={options} />
    </select>
  );
}

export const Options = ({ options }: { options: [string, string][] }) => (
  <>
    {options.map(([value, label]) => (
      <option key={value} value={value}>
        {label}
      </option>
    ))}
  </>
);

export function Check(props: Parent & { checked: boolean; onChange(checked: boolean): void }) {
  return (
    <label class="check">
      <input
        type="checkbox"
        checked={props.checked}
        onChange={(event) => props.onChange(event.currentTarget.checked)}
      />
      {props.children}
    </label>
  );
}

export const Advanced = ({ children }: Parent) => (
  <details class="advanced">
    <summary>{common.advanced}</summary>
    <div class="columns">{children}</div>
  </details>
);

/** Whose loop an agent runs in. */
export const RunnerField = ({ value }: { value?: string }) => (
  <Field
    label={common.runner}
    name="runner"
    value={value === "pi" ? value : ""}
    options={[
      ["", "pbot"],
      ["pi", "pi"],
    ]}
  />
);
