// What the tests run against: the stack of `make dev`, and a real Chromium.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { MongoClient } from "mongodb";
import { chromium } from "playwright-core";

const BINARIES = join(import.meta.dirname, "../../../../target/debug");

/**
 * Starts one of the project's binaries, and waits until it has printed `pattern`.
 * @param {string} name @param {string[]} args @param {RegExp} pattern
 */
async function start(name, args, pattern) {
  const child = spawn(join(BINARIES, name), args);
  process.on("exit", () => child.kill());
  const ended = once(child, "close");
  let printed = "";
  /** @type {RegExpMatchArray} */
  const match = await new Promise((resolve, reject) => {
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        printed += `${line}\n`;
        const match = printed.match(pattern);
        if (match) resolve(match);
      });
    }
    ended.then(() => reject(new Error(`${name} ended early:\n${printed}`)), reject);
  });
  const stop = () => {
    child.kill("SIGINT");
    return ended;
  };
  return { found: match.slice(1), stop };
}

export async function startStack() {
  const folder = mkdtempDisposableSync(join(tmpdir(), "lastevent-console-"));
  const dev = await start(
    "stack",
    ["dev", "--folder", folder.path],
    /Console +(\S+)\nService +(\S+)\nMongoDB +(\S+)[\s\S]*Ctrl-C/,
  );
  const [url = "", serviceUrl = "", mongoUri = ""] = dev.found;
  const mongo = new MongoClient(mongoUri);
  return {
    url,
    serviceUrl,
    database: mongo.db("shop"),
    /** A second console, which wants one of the service's tokens. */
    async serveWithTokens() {
      const args = ["serve", "--listen=127.0.0.1:0", "--config", join(folder.path, "customers.toml")];
      const server = await start("lastevent", args, /"address":"([^"]+)"/);
      return { url: `http://${server.found[0]}`, stop: server.stop };
    },
    async stop() {
      await mongo.close();
      await dev.stop();
      folder.remove();
    },
  };
}

export function launchBrowser() {
  const executablePath = execFileSync(join(import.meta.dirname, "chromium.sh"), { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
