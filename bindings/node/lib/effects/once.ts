/** Exactly-once effects in the application's own PostgreSQL database. */

import { AsyncLocalStorage } from "node:async_hooks";
import { types } from "node:util";
import { EffectError, PermanentFailure } from "../errors.js";
import { WebhookEvent } from "../event.js";
import { call, handleIn } from "../mailbox.js";
import { type Handle, native } from "../native.js";
import {
  type Connection,
  type DrizzleDatabase,
  driverOf,
  type PgPool,
  type Rows,
  rows,
  type Session,
} from "./drivers.js";

const IN_FAILED_TRANSACTION = "25P02";
const NESTED =
  "`once` was called inside `once` for the same event, and would wait for itself for ever";

export interface OnceOptions {
  /** Services that share a database each give their own name, for good. */
  service?: string;
}

type Work<T> = (transaction: T) => unknown;

/** The effects whose work is running, around the current code. */
const enclosing = new AsyncLocalStorage<(readonly [object, string])[]>();

/**
 * Runs `work` in a transaction that also takes the event's marker, and commits. If an earlier run has committed
 * one, it skips `work` and gives `false`. The event is delivered only if the marker has committed.
 */
export function once<T>(
  db: PgPool<T> | DrizzleDatabase<T>,
  event: WebhookEvent,
  work: Work<T>,
  { service }: OnceOptions = {},
): Promise<boolean> {
  if (
    !(event instanceof WebhookEvent) ||
    typeof work !== "function" ||
    types.isGeneratorFunction(work)
  ) {
    throw new TypeError("expected once(pool, event, async (transaction) => { ... })");
  }
  const key = `${event.idempotencyKey}:${service ?? ""}`;
  const result = takeEffect(db, event, work as Work<unknown>, key, service);
  event.run.follow([db, key], result);
  return result;
}

async function takeEffect(
  db: object,
  event: WebhookEvent,
  work: Work<unknown>,
  key: string,
  service: string | undefined,
): Promise<boolean> {
  const { pool, transact } = driverOf(db);
  const outer = enclosing.getStore() ?? [];
  if (outer.some((effect) => effect[0] === pool && effect[1] === key))
    throw new EffectError(NESTED);
  const marking =
    native.beginQuickMarking(event.handle, service) ??
    handleIn(await call(native.beginMarking, event.handle, service));
  const ending = await transact(async ({ connection, transaction, run }) => {
    event.signal.throwIfAborted();
    // A handler that hangs would hold the marker, and keep its retry waiting.
    const cutOff = (): void => void connection.end().catch(() => {});
    event.signal.addEventListener("abort", cutOff);
    try {
      const fate = await mark(run, marking);
      if (fate === null) return null;
      await guarded(connection, fate, () =>
        enclosing.run([...outer, [pool, key]], work, transaction),
      );
      return fate;
    } finally {
      event.signal.removeEventListener("abort", cutOff);
    }
  });
  if (ending === null) return false;
  // A query that `work` did not wait for can fail just before COMMIT, which then rolls back and reports success.
  if (ending[0]?.[0] !== "committed") throw new EffectError(native.rolledBack());
  return true;
}

/** Gives the query for what became of this transaction, if the work is its to do. */
async function mark(run: Session["run"], marking: Handle): Promise<string | null> {
  let found: Rows | undefined;
  for (;;) {
    const { statement, fate } = JSON.parse(native.advanceMarking(marking, found));
    if (statement === null) return fate;
    found = await run(statement).catch((error) => {
      if (!native.recoverMarking(marking, String(error?.code))) throw error;
      return undefined;
    });
  }
}

/** Runs `work`, and returns only if a commit would now hold both its writes and the marker. */
async function guarded(connection: Connection, fate: string, work: () => unknown): Promise<void> {
  const status = async (): Promise<string | undefined> => (await rows(connection, fate))[0]?.[0];
  try {
    await work();
  } catch (error) {
    const found = await rows(connection, "ROLLBACK")
      .then(status)
      .catch(() => undefined);
    refusePartial(false, found === "committed");
    throw error;
  }
  const found = await status().catch((error) => {
    // After an error that `work` caught, COMMIT would roll back and still report success.
    throw error?.code === IN_FAILED_TRANSACTION ? new EffectError(native.rolledBack()) : error;
  });
  if (found !== "in progress") refusePartial(true, found === "committed");
}

function refusePartial(hasSucceeded: boolean, isMarked: boolean): void {
  const reason = native.partialEffect(hasSucceeded, isMarked);
  if (reason !== null) throw new PermanentFailure(reason);
}
