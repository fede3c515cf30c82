// A card of whole-number limits, and the form that changes them.

import { number } from "../lib/format.ts";
import { common } from "../lib/words.ts";
import { Button, Card, Facts } from "./basics.tsx";
import { Field, FormDialog, openDialog } from "./dialog.tsx";

interface LimitsProps {
  title: string;
  values: Record<string, number>;
  fields: [name: string, label: string, min: number, max: number][];
  onSave(values: Record<string, number | undefined>): unknown;
}

export function Limits({ title, values, fields, onSave }: LimitsProps) {
  const edit = () =>
    openDialog(
      <FormDialog
        title={title}
        submit={common.save}
        onSubmit={(form) => onSave(Object.fromEntries(fields.map(([name]) => [name, form.number(name)])))}
      >
        {fields.map(([name, label, min, max]) => (
          <Field key={name} name={name} label={label} value={values[name]} range={[min, max]} required />
        ))}
      </FormDialog>,
    );
  return (
    <Card title={title} aside={<Button onClick={edit}>{common.edit}</Button>}>
      <div class="limits">
        <Facts items={fields.map(([name, label]) => [label, number(values[name])])} />
      </div>
    </Card>
  );
}
