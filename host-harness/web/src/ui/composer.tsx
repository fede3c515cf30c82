// The box that a message is written in. Its text and files are kept under a key until they are accepted.

import { ArrowUp, Paperclip, X } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Cell, cellsBy, savedCell, useCell } from "../lib/cell.ts";
import { useAction } from "../lib/query.ts";
import { words } from "../lib/words.ts";
import { Button, Notice, type Parent } from "./basics.tsx";

const t = words({
  send: ["Send", "发送"],
  attach: ["Attach files", "添加附件"],
  remove: [(name: string) => `Remove ${name}`, (name: string) => `移除 ${name}`],
});

const textOf = cellsBy((key) => savedCell<string>("sessionStorage", `draft:${key}`, ""));
const filesOf = cellsBy(() => new Cell<File[]>([]));

/** Adds to the end of the draft that is on show, and lets the reader write on. */
export function insertInDraft(draftKey: string, text: string): void {
  const draft = textOf(draftKey);
  draft.value += (/\S$/.test(draft.value) ? " " : "") + text;
  document.querySelector<HTMLElement>(".composer textarea")?.focus();
}

interface ComposerProps extends Parent {
  draftKey: string;
  label: string;
  takesFiles?: boolean;
  /** Shown over the text. Children are shown under it. */
  above?: ComponentChildren;
  onSend(text: string, files: File[]): Promise<unknown>;
}

export function Composer({ draftKey, label, takesFiles, above, onSend, children }: ComposerProps) {
  const [draft, attached] = [textOf(draftKey), filesOf(draftKey)];
  const [text, files] = [useCell(draft), useCell(attached)];
  const [box, picker] = [useRef<HTMLTextAreaElement>(null), useRef<HTMLInputElement>(null)];
  const { isBusy, error, run } = useAction();
  const isEmpty = !text.trim() && !(takesFiles && files.length > 0);

  useLayoutEffect(() => {
    if (!box.current) return;
    box.current.style.height = "auto";
    box.current.style.height = `${box.current.scrollHeight}px`;
  }, [text]);

  const send = async (event: Event) => {
    event.preventDefault();
    const [sentText, sentFiles] = [draft.value, takesFiles ? attached.value : []];
    if (!sentText.trim() && sentFiles.length === 0) return;
    if (!(await run(() => onSend(sentText, sentFiles)))) return;
    // What was added meanwhile stays.
    if (draft.value.startsWith(sentText)) draft.value = draft.value.slice(sentText.length);
    attached.value = attached.value.filter((file) => !sentFiles.includes(file));
    event.target instanceof HTMLFormElement && box.current?.focus();
  };
  const attach = (event: Event, added: FileList | null | undefined) => {
    if (!takesFiles || !added?.length) return;
    event.preventDefault();
    attached.value = [...attached.value, ...added];
  };
  const detach = (file: File) => {
    attached.value = files.filter((other) => other !== file);
  };

  return (
    <div class="dock">
      {error && <Notice>{error.message}</Notice>}
      <form
        class="composer"
        onSubmit={send}
        onDragOver={(event) => event.dataTransfer?.types.includes("Files") && takesFiles && event.preventDefault()}
        onDrop={(event) => attach(event, event.dataTransfer?.files)}
      >
        {above}
        {takesFiles && files.length > 0 && (
          <div class="chips">
            {files.map((file) => (
              <span class="chip" key={file}>
                <Paperclip />
                <span class="clip">{file.name}</span>
                <Button kind="quiet" icon={X} label={t.remove(file.name)} onClick={() => detach(file)} />
              </span>
            ))}
          </div>
        )}
        <textarea
          ref={box}
          rows={1}
          value={text}
          aria-label={label}
          placeholder={label}
          onInput={(event) => {
            draft.value = event.currentTarget.value;
          }}
          onPaste={(event) => event.clipboardData?.getData("text") || attach(event, event.clipboardData?.files)}
          // Safari reports the Enter that ends a composition only by its key code.
          onKeyDown={(event) =>
            event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229 && send(event)
          }
        />
        <div class="row">
          {takesFiles && (
            <Button kind="quiet" icon={Paperclip} label={t.attach} onClick={() => picker.current?.click()} />
          )}
          <input
            ref={picker}
            type="file"
            multiple
            hidden
            onChange={(event) => {
              attach(event, event.currentTarget.files);
              event.currentTarget.value = "";
            }}
          />
          <div class="actions start grow">{children}</div>
          <button type="submit" class="button primary square" aria-label={t.send} aria-busy={isBusy} disabled={isEmpty}>
            <ArrowUp />
          </button>
        </div>
      </form>
    </div>
  );
}
