import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";

export type Settings = Record<string, string>;

/** `CATRACA` points the suite at another build, such as an installed one. */
export const CATRACA = process.env.CATRACA ?? resolve(import.meta.dirname, "../../target/debug/catraca");

/** A child process, with none of the developer's own settings. */
export class Program {
  output = "";
  private readonly child: ChildProcess;
  private readonly ended: Promise<unknown>;

  constructor(command: string, args: string[], settings: Settings, folder: string) {
    this.child = spawn(command, args, { env: { PATH: process.env.PATH, ...settings }, cwd: folder });
    this.ended = once(this.child, "close");
    for (const stream of [this.child.stdout, this.child.stderr]) {
      stream?.setEncoding("utf8").on("data", (text: string) => (this.output += text));
    }
  }

  /** Waits until it has printed `pattern`, and returns the match. Fails if it ends first. */
  async prints(pattern: RegExp): Promise<string> {
    const deadline = Date.now() + 60_000;
    while (this.child.exitCode === null && Date.now() < deadline) {
      const match = pattern.exec(this.output);
      if (match) return match[1] ?? match[0];
      await new Promise((wake) => setTimeout(wake, 20));
    }
    throw new Error(`expected ${pattern} in:\n${this.output}`);
  }

  signal(signal: NodeJS.Signals): void {
    this.child.kill(signal);
  }

  async end(signal: NodeJS.Signals): Promise<void> {
    this.signal(signal);
    await this.ended;
  }
}
