/** What differs between the database libraries. Each is known by its shape, so none is a dependency. */

import { EffectError } from "../errors.js";

interface Result {
  rows: unknown[][];
}

/** The part of a `pg` client that is used here. */
export interface Connection {
  query(query: { text: string; rowMode: "array" }): Promise<Result | Result[]>;
  end(): Promise<void>;
  release(destroy?: boolean): void;
  on(event: "error", listener: () => void): unknown;
  off(event: "error", listener: () => void): unknown;
}

/** A `Pool` of `pg`. The second signature is there for TypeScript to match the library's two. */
export interface PgPool<Client> {
  readonly totalCount: number;
  connect(): Promise<Client>;
  connect(callback: never): void;
}

/** A Drizzle database over such a pool. */
export interface DrizzleDatabase<Transaction> {
  readonly $client: unknown;
  transaction(work: (transaction: Transaction) => Promise<unknown>): Promise<unknown>;
}

/** @internal */
export interface Driver {
  pool: PgPool<Connection>;
  /** Commits unless `work` throws. Gives the rows of the query that `work` returns, asked after the commit. */
  transact(work: Transact): Promise<Rows | null>;
}

/** @internal */
export type Rows = string[][];

/** @internal */
export interface Session {
  connection: Connection;
  /** What the application is to be given. */
  transaction: unknown;
  /** Runs a statement in the transaction, which may only begin with it. */
  run(text: string): Promise<Rows>;
}

type Drizzle = DrizzleDatabase<{ _: { session: { client: Connection } } }>;
type Transact = (session: Session) => Promise<string | null>;

const NEEDS_POOL =
  "`once` takes a pg Pool, or a Drizzle database over one, and opens the transaction itself. On a single " +
  "client, or inside another transaction, a commit could be undone after the event counts as delivered";

/** Of several statements, those of the last. @internal */
export async function rows(connection: Connection, text: string): Promise<Rows> {
  const last = [await connection.query({ text, rowMode: "array" })].flat().at(-1);
  return last?.rows.map((row) => row.map((cell) => String(cell ?? ""))) ?? [];
}

function isPool(db: unknown): db is PgPool<Connection> {
  const { totalCount, connect } = Object(db);
  return typeof totalCount === "number" && typeof connect === "function";
}

/** @internal */
export function driverOf(db: unknown): Driver {
  if (isPool(db)) return { pool: db, transact: (work) => inTransaction(db, work) };
  const drizzle = db as Drizzle;
  const pool = drizzle?.$client;
  if (!isPool(pool)) throw new EffectError(NEEDS_POOL);
  return { pool, transact: (work) => inDrizzleTransaction(drizzle, pool, work) };
}

function ignore(): void {}

/** A lent client that loses its connection would end the process. Its next query tells of the loss. */
function survive(connection: Connection): void {
  connection.off("error", ignore);
  connection.on("error", ignore);
}

/** BEGIN and COMMIT each share a round trip with another statement. */
async function inTransaction(pool: PgPool<Connection>, work: Transact): Promise<Rows | null> {
  const connection = await pool.connect();
  let [isBroken, begin] = [false, "BEGIN; "];
  const run = (text: string): Promise<Rows> => {
    const statements = begin + text;
    begin = "";
    return rows(connection, statements);
  };
  survive(connection);
  try {
    const question = await work({ connection, transaction: connection, run });
    const answer = await run(`COMMIT; ${question ?? ""}`);
    return question === null ? null : answer;
  } catch (error) {
    isBroken = await rows(connection, "ROLLBACK").then(
      () => false,
      () => true,
    );
    throw error;
  } finally {
    connection.release(isBroken);
  }
}

async function inDrizzleTransaction(
  drizzle: Drizzle,
  pool: PgPool<Connection>,
  work: Transact,
): Promise<Rows | null> {
  let question = null as string | null;
  await drizzle.transaction(async (transaction) => {
    // Drizzle's own `execute` gives rows as objects, which lose columns that share a name.
    const connection = transaction._.session.client;
    survive(connection);
    question = await work({ connection, transaction, run: (text) => rows(connection, text) });
  });
  if (question === null) return null;
  const connection = await pool.connect();
  survive(connection);
  return rows(connection, question).finally(() => connection.release());
}
