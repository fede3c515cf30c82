// A loopback chat-completions server with fixed answers, so that products can be compared on the same work.
// Usage: node model-server.mjs [PORT]; prints its port. The model name sets the behaviour:
//   m        answers at once
//   m-200    answers after 200 ms
//   echo     answers with the last line that it was sent
//   read-50  calls the `read` tool on files/0.txt to files/49.txt, one a step, and then answers
//   relay    passes a request on to each child bot that its instructions name, and otherwise answers
// GET /stats returns the request count, their bytes and the peak concurrency, and resets them.
import http from "node:http";

const filler = "The evidence supports the claim within the stated limits. ".repeat(8);
const usage = { prompt_tokens: 100, completion_tokens: 80, total_tokens: 180 };
let stats = { requests: 0, peak: 0, bytes: 0 };
let open = 0;

function stream(response, model, deltas, finishReason) {
  const head = { id: `c${stats.requests}`, created: 1, model, object: "chat.completion.chunk" };
  const event = (choices, extra) => `data: ${JSON.stringify({ ...head, choices, ...extra })}\n\n`;
  const delta = (delta, finish_reason = null) => event([{ index: 0, delta, finish_reason }]);
  const events = [{ role: "assistant", content: "" }, ...deltas].map((part) => delta(part));
  response.setHeader("content-type", "text/event-stream");
  response.end([...events, delta({}, finishReason), event([], { usage }), "data: [DONE]\n\n"].join(""));
}

function refuse(response, message) {
  response.writeHead(400, { "content-type": "application/json" }).end(JSON.stringify({ error: { message } }));
}

function answer(response, { model, messages, stream: isStreamed }) {
  if (!isStreamed) return refuse(response, "every product is measured with streaming on");
  if (model === "echo")
    return stream(response, model, [{ content: messages.at(-1).content.split("\n").at(-1) }], "stop");
  const last = messages.at(-1);
  if (model === "relay" && last.role === "user" && !last.content.includes("[pbot notice")) {
    const calls = [...messages[0].content.matchAll(/^Child "([^"]+)"/gm)].map(([, bot], index) => {
      const send = { name: "message_bot", arguments: JSON.stringify({ bot, message: "Do your part." }) };
      return { index, id: `call${stats.requests}_${index}`, type: "function", function: send };
    });
    if (calls.length > 0) return stream(response, model, [{ tool_calls: calls }], "tool_calls");
  }
  const files = Number(/^read-(\d+)$/.exec(model)?.[1] ?? 0);
  const results = files ? messages.filter((message) => message.role === "tool") : [];
  const step = results.length;
  if (step > 0 && !JSON.stringify(results.at(-1).content).includes(`End of file ${step - 1}.`)) {
    return refuse(response, `files/${step - 1}.txt was not read whole: ${JSON.stringify(results.at(-1))}`);
  }
  if (step < files) {
    const read = { name: "read", arguments: JSON.stringify({ path: `files/${step}.txt` }) };
    const call = { index: 0, id: `call${step}`, type: "function", function: read };
    return stream(response, model, [{ tool_calls: [call] }], "tool_calls");
  }
  const pieces = `Answer c${stats.requests}. ${filler}`.match(/.{1,60}/g).map((content) => ({ content }));
  stream(response, model, pieces, "stop");
}

const server = http.createServer({ noDelay: true }, (request, response) => {
  if (request.url === "/stats") {
    response.end(JSON.stringify(stats));
    stats = { requests: 0, peak: 0, bytes: 0 };
    return;
  }
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    const raw = Buffer.concat(chunks);
    const body = JSON.parse(raw);
    stats.requests++;
    stats.bytes += raw.length;
    stats.peak = Math.max(stats.peak, ++open);
    const finish = () => {
      open--;
      answer(response, body);
    };
    const delay = Number(/^m-(\d+)$/.exec(body.model)?.[1] ?? 0);
    if (delay) setTimeout(finish, delay);
    else finish();
  });
});
server.listen(Number(process.argv[2] ?? 0), "127.0.0.1", () => console.log(server.address().port));
