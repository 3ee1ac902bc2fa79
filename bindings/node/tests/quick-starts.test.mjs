// The programs in examples/node, run as the docs say.

import assert from "node:assert/strict";
import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";
import { event, folder, ROOT, start } from "./rig.mjs";

const EXAMPLES = join(ROOT, "examples/node");

const SERVERS = ["express.mjs", "fastify.mjs", "hono.mjs", "http.mjs"];
const NEXT_ROUTE = "next/app/hooks/stripe/route.js";

function folderWith(name) {
  const cwd = folder();
  copyFileSync(join(EXAMPLES, name), join(cwd, "app.mjs"));
  return cwd;
}

for (const name of SERVERS) {
  test(`${name} stores, answers, handles once and stops`, async (t) => {
    const app = start(t, folderWith(name), ["app.mjs"]);
    const url = `${await app.url()}/hooks/stripe`;
    const [first, again] = [await fetch(url, event()), await fetch(url, event())];
    assert.deepEqual(
      [first.status, again.status, again.headers.get("idempotent-replayed")],
      [202, 202, "true"],
    );
    await app.says(/handled invoice.paid evt_1/);
    app.child.kill("SIGTERM");
    assert.equal((await app.ends()).match(/handled/g).length, 1);
  });
}

// scripts/test-next runs it under Next.js itself.
test("the route for Next.js stores and handles", async (t) => {
  const { headers, body } = event();
  const init = JSON.stringify({ method: "POST", headers, body: String(body) });
  const call = `import("./app.mjs").then(({ POST }) => POST(new Request("http://127.0.0.1/", ${init})))`;
  await start(t, folderWith(NEXT_ROUTE), ["--eval", call]).says(/handled invoice.paid evt_1/);
});

test("the docs show these very programs, each in at most 20 lines", () => {
  const docs = readFileSync(join(ROOT, "docs/how-to/node.md"), "utf8");
  for (const name of [...SERVERS, NEXT_ROUTE]) {
    const source = readFileSync(join(EXAMPLES, name), "utf8");
    assert(docs.includes(`\`\`\`js\n${source}\`\`\``), name);
    assert(source.trimEnd().split("\n").length <= 20, name);
  }
});
