// Text to hand to a friend.

import { Check, Copy } from "lucide-preact";
import { useState } from "preact/hooks";
import { Button } from "../../ui/basics.tsx";
import { t } from "./words.ts";

export function Copyable({ text, label }: { text: string; label: string }) {
  const [copied, setCopied] = useState<string>();
  const copy = async () => {
    if (!isSecureContext) throw new Error(t.cannotCopy);
    await navigator.clipboard.writeText(text);
    setCopied(text);
  };
  return (
    <div class="row copyable">
      <code>{text}</code>
      <Button kind="quiet" icon={copied === text ? Check : Copy} label={label} onClick={copy} />
      <span class="muted small figure" role="status">
        {copied === text && t.copied}
      </span>
    </div>
  );
}
