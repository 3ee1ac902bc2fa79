/** Loads the private module that `../src` builds, and declares it. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { errorFromRust, OncehookError } from "./errors.js";

declare const kind: unique symbol;

/** A value that stays in Rust. */
export type Handle = { readonly [kind]: true };

export interface Letter {
  ticket: number;
  failed: boolean;
  json: string;
  bodies: Buffer[];
  handles: Handle[];
}

export interface Head {
  headers: string;
  method?: string | undefined;
  url?: string | undefined;
  tenant?: string | undefined;
  now?: number | undefined;
}

export type MountKind = "queued" | "inline" | "verify-only";
export type BodyEnding = "whole" | "cut-short" | "consumed";

/** A function whose result is posted to the mailbox. */
export type Posted<A extends unknown[], R = void> = (
  mailbox: Handle,
  ticket: number,
  ...rest: A
) => R;

type Maybe<T> = T | undefined;

interface Native {
  runCommand(args: string[]): number;
  secondsIn(text: string): number | null;
  openMailbox(read: (letter: Letter) => void): Handle;
  readLogs: Posted<[level: number, chose: boolean]>;

  newInbox(address: string, isConfig: boolean, clock: Maybe<Handle>, budget: Maybe<number>): Handle;
  openStore: Posted<[inbox: Handle]>;
  closeStore: Posted<[inbox: Handle]>;
  configuredSources(inbox: Handle): string[];
  removeSource(inbox: Handle, name: string): void;
  operate: Posted<[inbox: Handle, name: string, json: string]>;
  payload: Posted<[inbox: Handle, json: string]>;

  addSource(
    inbox: Handle,
    name: string,
    settings: Maybe<string>,
    mailbox: Handle,
    finder: Maybe<number>,
  ): Handle;
  configureConsumer(source: Handle, name: string, settings: string): void;
  addHandler(source: Handle, consumer: Maybe<string>, pattern: string, handler: number): void;
  setSecrets(endpoint: Handle, settings: string): void;
  forgetTenant(endpoint: Handle, tenant: string): void;
  hasTenants(source: Handle): boolean;
  answerLookup(lookup: Handle, settings: Maybe<string>): void;
  failLookup(lookup: Handle, reason: string): void;
  admit: Posted<
    [source: Handle, body: Uint8Array, id: string, type: string, tenant: Maybe<string>]
  >;
  operateOn: Posted<[source: Handle, name: string, json: string]>;

  checkMount(door: Handle, isVerifyOnly: boolean): number;
  beginRequest(door: Handle, isVerifyOnly: boolean, head: Head, body?: Uint8Array): Handle;
  pushBody(request: Handle, piece: Uint8Array): boolean;
  handIn: Posted<
    [door: Handle, mount: MountKind, request: Handle, body: BodyEnding, traceparent: Maybe<string>]
  >;
  finishInline: Posted<[passage: Handle, status: number, headers: string, body: Uint8Array]>;
  failInline: Posted<[passage: Handle, reason: string]>;

  newConsole(token: Maybe<string>, viewerToken: Maybe<string>): Handle;
  largestConsoleBody(): number;
  visitConsole: Posted<[console: Handle, inbox: Handle, visit: object, body: Uint8Array]>;
  metrics: Posted<[inbox: Handle]>;

  startShift: Posted<[jobs: number, inbox: Handle, settings: string, untilIdle: boolean], Handle>;
  stopShift(shift: Handle): void;
  isWanted(job: Handle): boolean;
  endJob(job: Handle, ending: string, reason: string, waitSeconds?: number): void;

  beginMarking: Posted<[event: Handle, service: Maybe<string>]>;
  beginQuickMarking(event: Handle, service: Maybe<string>): Handle | null;
  recoverMarking(marking: Handle, code: string): boolean;
  advanceMarking(marking: Handle, rows?: string[][]): string;
  partialEffect(hasSucceeded: boolean, isMarked: boolean): string | null;
  rolledBack(): string;

  newVerifier(
    settings: string,
    clock: Maybe<Handle>,
    mailbox: Handle,
    finder: Maybe<number>,
  ): Handle;
  providerOf(endpoint: Handle): string;
  verify(
    endpoint: Handle,
    body: Uint8Array,
    headers: string,
    method?: string,
    url?: string,
    now?: number,
  ): Handle | string;
  verifyElsewhere: Posted<[endpoint: Handle, body: Uint8Array, head: Head]>;
  describeVerified(verified: Handle): string;
  identify(verified: Handle): Letter;
  bodyOf(eventOrVerified: Handle): Buffer;
  documentOf(eventOrVerified: Handle): string;
  explain: Posted<[question: object, body: Uint8Array, head: Head]>;

  newClock(start: number): Handle;
  setClock(clock: Handle, to: number): void;
  standIn(inbox: Handle, file: string, clock: Maybe<Handle>): Handle;
  moveBack(inbox: Handle, former: Handle): void;
  providers(): string[];
  generateSecret(settings: string): [signing: string, verifying: string];
  sign(endpoint: Handle, draft: object): Letter;
  loadFixtures(paths: string[]): Letter;
}

function load(): Record<string, (...args: unknown[]) => unknown> {
  const platform = `${process.platform}-${process.arch}`;
  const file = join(__dirname, "..", "native", `${platform}.node`);
  if (!existsSync(file)) {
    throw new OncehookError(
      `this copy of oncehook has no module for ${platform}. Pack it on such a machine, and keep it out of ` +
        'bundles (in Next.js, with serverExternalPackages: ["oncehook"])',
    );
  }
  return require(file);
}

/** Rust's own errors come as JSON. Any other is about an argument's type. */
function throwingOurs(call: (...args: unknown[]) => unknown): typeof call {
  return (...args) => {
    try {
      return call(...args);
    } catch (error) {
      const { message } = error as Error;
      throw message.startsWith("{") ? errorFromRust(message) : new TypeError(message);
    }
  };
}

export const native = Object.fromEntries(
  Object.entries(load()).map(([name, call]) => [name, throwingOurs(call)]),
) as unknown as Native;
