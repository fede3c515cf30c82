// The catalog's examples, as a person types them after /pbot in dsh or pi.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { commands, help, parse } from "../../host-harness/node/lib/embedded/words.js";
import { embed, ME } from "./support/embedding.ts";
import { PROJECT } from "./support/scratch.ts";

test("each example is in /pbot help, parses and is valid input", async (t) => {
  const { scratch, open } = await embed(t);
  const { engine } = await open();
  scratch.write("team.recipe.json", readFileSync(join(PROJECT, "examples/review.recipe.json"), "utf8"));
  const examples = commands.flatMap(({ examples }) => examples);
  assert.ok(examples.length > 30);
  for (const example of examples) {
    const { name, input } = parse(example);
    assert.ok(help(`help ${name}`)?.includes(`/pbot ${example}`), example);
    // The model never answers here.
    if (example.startsWith(`${name} wait`)) continue;
    const refusal = await engine.call(ME, name, input, { typed: true }).catch((error) => error);
    assert.notEqual(refusal.code, "INVALID_INPUT", `${example}: ${refusal.message}`);
  }
});
