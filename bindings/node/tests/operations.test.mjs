// The operations on twins, refused requests and consumers that are gone.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { Inbox } from "oncehook";
import { Clock, deliver } from "oncehook/testing";
import { event, folder, SECRET, STRIPE, shop, stripe, until } from "./rig.mjs";

const ADA = { actor: "ada", reason: "a ticket" };

async function lastAction(inbox) {
  const [{ action, actor, reason }] = await inbox.audit({ limit: 1 });
  assert.deepEqual({ actor, reason }, ADA);
  return action;
}

test("a late request is admitted only when an operator asks, and from the time given", async (t) => {
  const clock = new Clock();
  const { inbox, billing } = shop(t, {}, { clock });
  const late = billing.verifier.sign({ id: "evt_1", type: "invoice.paid" });
  clock.advance("1h");
  assert.equal((await deliver(billing, late)).outcome, "stale_timestamp");
  await until(async () => (await inbox.refused()).groups[0]?.isLate);
  assert.equal((await billing.reverify()).admitted, 0);
  const afterwards = new Date(clock.now().getTime() + 1000);
  assert.equal((await billing.admitLate({ since: afterwards }, ADA)).admitted, 0);
  assert.equal((await billing.admitLate({ until: afterwards }, ADA)).admitted, 1);
  assert.equal((await inbox.list())[0].origin, "recovered");
  assert.match(await lastAction(inbox), /late/);
});

test("refused requests that are erased cannot be recovered", async (t) => {
  const { inbox, billing } = shop(t, { secrets: ["whsec_wrong"] });
  await deliver(billing, event());
  await until(async () => (await inbox.refused()).groups.length > 0);
  assert.equal(await inbox.eraseRefused("billing", ADA), 1);
  assert.match(await lastAction(inbox), /erase/);
  billing.setSecrets([SECRET]);
  await billing.reverify();
  assert.deepEqual([await inbox.list(), (await inbox.refused()).groups], [[], []]);
});

test("an event's bytes are found under other ids", async (t) => {
  const { inbox } = shop(t);
  const repos = inbox.source("repos", { provider: "github", secrets: [SECRET] });
  for (const eventId of ["first", "second"])
    await deliver(repos, repos.verifier.sign({ ref: "main" }, { eventId, eventType: "push" }));
  const { events, quarantined } = await inbox.copies("repos", "first");
  assert.deepEqual([events, quarantined.map((it) => it.eventId)], [[], ["second"]]);
  assert(quarantined[0].firstAt instanceof Date);
});

test("a consumer that is gone is removed, and its events are closed", async (t) => {
  const store = join(folder({ bare: true }), "oncehook.db");
  const earlier = await Inbox.open(store);
  const billing = earlier.source("billing", STRIPE);
  billing.consumer("gone").on("*", () => {});
  await deliver(billing, stripe.sign({ id: "evt_1", type: "invoice.paid" }));
  await earlier.close();

  const inbox = await Inbox.open(store);
  t.after(() => inbox.close());
  await assert.rejects(inbox.removeConsumer("billing", "other"), /other/);
  await inbox.removeConsumer("billing", "gone", ADA);
  assert.equal(await lastAction(inbox), "remove_consumer");
  const [{ consumers }] = await inbox.list();
  assert.notEqual(consumers.find((it) => it.name === "gone").finishedAt, null);
});
