// Fastify with a queue behind it: fastify_apps.mjs APP web|worker|both DATABASE SECRET
//
// Each app checks the signature, commits the event under a unique key, answers, and later adds a
// row to `payments` through the same pg pool.

import { createHmac, hash, timingSafeEqual } from "node:crypto";
import Fastify from "fastify";
import pg from "pg";

const [name, role, connectionString, secret] = process.argv.slice(2);
// Connections stay open while the other contenders have their turns.
const POOL = { connectionString, max: 16, idleTimeoutMillis: 0 };
const TOLERANCE_SECONDS = 300;

const web = Fastify();
const payments = new pg.Pool(POOL);

/** A statement with a name is prepared once for each connection. */
const prepared = (name, text) => (db, value) => db.query({ name, text, values: [value] });
const book = prepared("book", "INSERT INTO payments VALUES ($1)");
// A queue forgets a key in time, and may run a job twice. So its effect needs a unique key too, and
// one statement is the cheapest way to have one.
const bookIfNew = prepared("if-new", "INSERT INTO payments VALUES ($1) ON CONFLICT DO NOTHING");
const bookAllThatAreNew = prepared(
  "all-new",
  "INSERT INTO payments SELECT unnest($1::text[]) ON CONFLICT DO NOTHING",
);

/** Checks with `node:crypto`, which is faster than npm's `standardwebhooks`. */
function verifying(enqueue) {
  const key = Buffer.from(secret.slice("whsec_".length), "base64");
  web.addContentTypeParser("application/json", { parseAs: "buffer" }, (_, body, done) =>
    done(null, body),
  );
  return async ({ headers, body }, reply) => {
    const { "webhook-id": id, "webhook-timestamp": time, "webhook-signature": sent } = headers;
    const mac = createHmac("sha256", key).update(`${id}.${time}.`).update(body).digest("base64");
    const right = Buffer.from(`v1,${mac}`);
    const fits = (one) => one.length === right.length && timingSafeEqual(Buffer.from(one), right);
    const isTimely = Math.abs(Date.now() / 1000 - time) <= TOLERANCE_SECONDS;
    if (!isTimely || !sent.split(" ").some(fits)) return reply.code(401).send();
    // As one string, the body costs PostgreSQL less than as a tree of JSON.
    await enqueue(id, { body: body.toString() });
    return reply.code(202).send();
  };
}

async function withGraphileWorker() {
  const { Logger, makeWorkerUtils, run } = await import("graphile-worker");
  const options = () => ({
    pgPool: new pg.Pool({ ...POOL, max: 25 })
      .on("error", console.error)
      .on("connect", (client) => client.on("error", console.error)),
    // By default it logs each job.
    logger: new Logger(() => (level, text) => level === "error" && console.error(text)),
  });
  const utils = await makeWorkerUtils(options());
  await utils.migrate();
  // The settings of its page on performance: it claims 500 at a time, and batches results. Longer
  // delays and a `refetchDelay` were no faster. It prepares statements and uses LISTEN/NOTIFY by default.
  const worker = {
    concurrentJobs: 24,
    localQueue: { size: 500 },
    completeJobBatchDelay: 0,
    failJobBatchDelay: 0,
  };
  const taskList = { book: ({ body }) => bookIfNew(payments, JSON.parse(body).id).then(() => {}) };
  return {
    route: verifying((jobKey, payload) => utils.addJob("book", payload, { jobKey })),
    work: () => run({ ...options(), taskList, noHandleSignals: true, preset: { worker } }),
  };
}

async function withPgBoss({ notify }) {
  const { PgBoss } = await import("pg-boss");
  // LISTEN/NOTIFY shortens its delay and polling makes its batches larger, so it runs both ways.
  const boss = new PgBoss({ ...POOL, useListenNotify: notify, schedule: false });
  await boss.on("error", console.error).start();
  await boss.createQueue("book", { notify });
  // Its handlers take whole batches, so this one books a batch in one statement. While batches are
  // full, it fetches the next without a pause.
  const settings = {
    batchSize: 500,
    burstWhenBatchFull: true,
    // The least that it allows.
    pollingIntervalSeconds: 0.5,
    notifyPollingIntervalSeconds: 0.5,
  };
  const idOf = (job) => JSON.parse(job.data.body).id;
  return {
    // A job's id is its primary key, so this unique key costs no further index. It must be a UUID.
    route: verifying((id, payload) => boss.send("book", payload, { id: hash("md5", id) })),
    work: () =>
      boss.work("book", settings, async (jobs) => {
        await bookAllThatAreNew(payments, jobs.map(idOf));
      }),
  };
}

async function withOncehook({ marker }) {
  const { Inbox, once } = await import("../../bindings/node/dist/index.js");
  const inbox = await Inbox.open(connectionString);
  const source = inbox.source("bench", { provider: "standard-webhooks", secrets: [secret] });
  source.on("*", (event) =>
    marker
      ? once(payments, event, (client) => book(client, event.json().id))
      : bookIfNew(payments, event.json().id),
  );
  // Claims and results are batches of up to this many.
  return { route: source.fastify, work: () => void inbox.work({ concurrency: 256 }) };
}

const apps = {
  "graphile-worker": withGraphileWorker,
  "pg-boss": () => withPgBoss({ notify: true }),
  "pg-boss-polling": () => withPgBoss({ notify: false }),
  "oncehook-once": () => withOncehook({ marker: true }),
  oncehook: () => withOncehook({ marker: false }),
};
const { route, work } = await apps[name]();
if (role !== "web") await work();
if (role === "worker") {
  console.log("working");
} else {
  web.post("/hooks/bench", route);
  console.log("listening on", await web.listen({ host: "127.0.0.1", port: 0 }));
}
