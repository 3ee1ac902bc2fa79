import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, before, describe, test } from "node:test";
import { sql } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import { Inbox, once } from "oncehook";
import { Clock, deliver } from "oncehook/testing";
import pg from "pg";
import { event, historyOf, latch, STRIPE, shop, startPostgres, until } from "./rig.mjs";

const BOOK = "INSERT INTO payments DEFAULT VALUES";

const LIBRARIES = {
  pg: { wrap: (pool) => pool, run: (client, text) => client.query(text) },
  drizzle: { wrap: (pool) => drizzle(pool), run: (tx, text) => tx.execute(sql.raw(text)) },
};

describe("on PostgreSQL", () => {
  let server;
  before(async () => {
    server = await startPostgres();
  });
  after(() => server.stop());

  /** A pool on a schema of the test's own. */
  async function ledger(t) {
    const schema = `test_${randomUUID().slice(0, 8)}`;
    const pool = new pg.Pool({
      connectionString: `${server.url}postgres`,
      options: `-c search_path=${schema}`,
    });
    pool.on("error", () => {});
    t.after(() => pool.end());
    await pool.query(`CREATE SCHEMA ${schema}; CREATE TABLE payments (id serial)`);
    return { pool, booked: async () => (await pool.query("SELECT FROM payments")).rowCount };
  }

  test("two inboxes on one database share the work, and each event takes effect once", async (t) => {
    const { pool, booked } = await ledger(t);
    const nodes = await Promise.all([1, 2].map(() => Inbox.open(`${server.url}postgres`)));
    t.after(() => Promise.all(nodes.map((it) => it.close())));
    const book = (event) => once(pool, event, (client) => client.query(BOOK));
    const sources = nodes.map((inbox) => inbox.source("billing", STRIPE).on("*", book));
    const events = Array.from({ length: 20 }, (_, n) => event(`evt_${n}`));
    const replies = await Promise.all(
      sources.flatMap((source) => events.map((it) => deliver(source, it))),
    );
    assert.equal(replies.filter((it) => it.outcome === "accepted").length, 20);
    await Promise.all(nodes.map((it) => it.drain({ concurrency: 8, raiseErrors: true })));
    assert.deepEqual(
      [(await nodes[0].list({ state: "delivered" })).length, await booked()],
      [20, 20],
    );
  });

  for (const [library, { wrap, run }] of Object.entries(LIBRARIES)) {
    /** Runs one attempt of `handler`, which gets `once` with its database and event filled in. */
    async function attempt(t, handler, settings) {
      const [{ pool, booked }, { inbox, billing, send }] = [
        await ledger(t),
        shop(t, {}, { clock: new Clock() }),
      ];
      const db = wrap(pool);
      billing.on("*", (event) => handler((work) => once(db, event, work), event, db));
      await send();
      await inbox.drain(settings);
      const { state, reasons } = await historyOf(inbox);
      return { inbox, booked, state, reason: reasons[0], rows: await booked() };
    }

    test(`${library}: a second run skips the work`, async (t) => {
      const ran = [];
      const { inbox, booked } = await attempt(t, async (once) =>
        ran.push(await once((tx) => run(tx, BOOK))),
      );
      await inbox.retry("billing", "evt_1");
      await inbox.drain();
      assert.deepEqual([ran, await booked()], [[true, false], 1]);
    });

    const book = (tx) => run(tx, BOOK);
    const thenRun = (text) => async (tx) => (await book(tx)) && run(tx, text);
    const ignore = () => {};
    for (const [name, handler, state, rows, reason] of [
      ["an error undoes the work", (once) => once(thenRun("SELECT 1 / 0")), "retrying", 0, /threw/],
      [
        "an error that the work catches fails the attempt",
        (once) => once((tx) => thenRun("SELECT 1 / 0")(tx).catch(ignore)),
        "retrying",
        0,
        /savepoint/,
      ],
      [
        "so does one in work that is not awaited",
        (once) => once((tx) => void thenRun("SELECT 1 / 0")(tx).catch(ignore)),
        "retrying",
        0,
        /savepoint/,
      ],
      [
        "so does one that the handler catches",
        (once) => once(thenRun("SELECT 1 / 0")).catch(ignore),
        "retrying",
        0,
        /threw/,
      ],
      [
        "so does one in a call that is not awaited",
        (once) => void once(thenRun("SELECT 1 / 0")),
        "retrying",
        0,
        /threw/,
      ],
      [
        "a later success makes up for it",
        (once) => once(thenRun("SELECT 1 / 0")).catch(() => once(book)),
        "delivered",
        1,
      ],
      ["a call that is not awaited is waited for", (once) => void once(book), "delivered", 1],
      [
        "a lost connection fails the attempt, and not the process",
        (once) => once(thenRun("SELECT pg_terminate_backend(pg_backend_pid())")),
        "retrying",
        0,
        /threw/,
      ],
      [
        "work that rolls back and goes on is a dead letter",
        (once) => once(thenRun("ROLLBACK")),
        "terminal_failure",
        0,
        /ROLLBACK/,
      ],
      [
        "so is work that commits and then fails",
        (once) => once(async (tx) => (await thenRun("COMMIT")(tx)) && run(tx, "SELECT 1 / 0")),
        "terminal_failure",
        1,
        /COMMIT/,
      ],
      [
        "once inside once is refused",
        (once) => once(() => once(book)),
        "retrying",
        0,
        /inside `once`/,
      ],
      [
        "a transaction in place of the pool is refused",
        (outer, event) => outer((tx) => once(tx, event, book)),
        "retrying",
        0,
        /takes a pg Pool/,
      ],
    ]) {
      test(`${library}: ${name}`, async (t) => {
        const found = await attempt(t, handler);
        assert.deepEqual([found.state, found.rows], [state, rows]);
        if (reason) assert.match(found.reason, reason);
      });
    }

    test(`${library}: a handler that hangs loses its transaction when it is called off`, async (t) => {
      const [{ pool, booked }, { inbox, billing, send }] = [await ledger(t), shop(t)];
      const [db, hanging, mayEnd, stopping] = [wrap(pool), latch(), latch(), new AbortController()];
      billing.on("*", (event) =>
        once(db, event, async (tx) => {
          await book(tx);
          if (stopping.signal.aborted) return;
          hanging.open();
          await mayEnd;
        }),
      );
      await send();
      const working = inbox.work({ signal: stopping.signal, grace: "0s" });
      await hanging;
      stopping.abort();
      await working;
      await until(async () => (await inbox.drain({ timeout: "30s" })) > 0);
      mayEnd.open();
      assert.deepEqual([(await historyOf(inbox)).state, await booked()], ["delivered", 1]);
    });
  }

  test("another inbox's marker is an error, until each service has its name", async (t) => {
    const { pool, booked } = await ledger(t);
    const outcomes = [];
    for (const service of [undefined, undefined, "mail"]) {
      const { inbox, billing, send } = shop(t, {}, { clock: new Clock() });
      billing.on("*", (event) => once(pool, event, (client) => client.query(BOOK), { service }));
      await send();
      await inbox.drain();
      outcomes.push((await historyOf(inbox)).reasons[0]);
    }
    assert.match(outcomes[1], /another inbox.*work, \{ service: "NAME" \}.*already done/);
    assert.deepEqual([outcomes[0], outcomes[2], await booked()], [null, null, 2]);
  });

  test("a role that cannot read markers is told so when it meets one", async (t) => {
    const [{ pool }, { inbox, billing, send }] = [
      await ledger(t),
      shop(t, {}, { clock: new Clock() }),
    ];
    const { rows } = await pool.query("SELECT current_schema AS name");
    const role = rows[0].name;
    await pool.query(`
      CREATE TABLE oncehook_completions (idempotency_key text PRIMARY KEY);
      CREATE ROLE ${role};
      GRANT USAGE ON SCHEMA ${role} TO ${role};
      GRANT INSERT ON oncehook_completions TO ${role}`);
    const limited = new pg.Pool({
      connectionString: `${server.url}postgres`,
      options: `-c search_path=${role} -c role=${role}`,
    });
    t.after(() => limited.end());
    const ran = [];
    billing.on("*", async (event) => {
      ran.push(await once(limited, event, () => {}));
      ran.push(await once(limited, event, () => {}));
    });
    await send();
    await inbox.drain();
    assert.deepEqual(ran, [true]);
    assert.match((await historyOf(inbox)).reasons[0], /GRANT SELECT/);
  });

  test("an inline route's 2xx is not kept unless its effect has committed", async (t) => {
    const [{ pool, booked }, { billing }] = [await ledger(t), shop(t)];
    const { fetch } = billing.inline(async ({ event }) => {
      const text = event.attempt === 1 ? "SELECT 1 / 0" : BOOK;
      await once(pool, event, (client) => client.query(text)).catch(() => {});
      return new Response("booked");
    });
    const post = async () => (await fetch(new Request("http://127.0.0.1/", event()))).status;
    assert.deepEqual(
      [await post(), await post(), await post(), await booked()],
      [500, 200, 200, 1],
    );
  });
});
