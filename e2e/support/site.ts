import { execFileSync } from "node:child_process";
import { expect } from "@playwright/test";
import { Mailbox } from "./mailbox";
import { CATRACA, Program, type Settings } from "./program";
import { startProxy } from "./proxy";
import { Redis } from "./redis";

export const ANA = "ana@example.com";
export const BRUNO = "bruno@example.com";
export const PASSWORD = "turnstile at the old harbour";
export const NEW_PASSWORD = "seven herons cross the weir";
export const OFFICE = "203.0.113.7";
export const HOME = "198.51.100.1";
/** The heading of the home page. */
export const HOME_PAGE = "When Redis goes down, who suffers?";

/** `catraca serve` on SQLite, with a Redis and a mailbox. Ana and Bruno have accounts. */
export class Site {
  readonly mailbox = new Mailbox();
  private readonly servers: Program[] = [];
  private settings: Settings = {};
  url = "";

  private constructor(
    readonly redis: Redis,
    private readonly folder: string,
  ) {}

  static async start(folder: string, settings: Settings): Promise<Site> {
    for (const email of [ANA, BRUNO]) {
      execFileSync(CATRACA, ["user", "add", email], { cwd: folder, env: {}, input: PASSWORD, stdio: "pipe" });
    }
    const site = new Site(await Redis.start(folder), folder);
    site.settings = {
      LISTEN: "127.0.0.1:0",
      REDIS_URL: site.redis.url,
      REDIS_TIMEOUT: "30s",
      SMTP_URL: await site.mailbox.open(),
      TRUSTED_PROXIES: "127.0.0.1",
      SUPPORT_CONTACT: "help@example.com",
      API_LIMIT: "100/1h",
      ...settings,
    };
    site.url = await site.addInstance();
    return site;
  }

  /** Returns its URL. */
  async addInstance(settings: Settings = {}): Promise<string> {
    const server = new Program(CATRACA, ["serve"], { ...this.settings, ...settings }, this.folder);
    this.servers.push(server);
    return `http://${await server.prints(/listening.* address=(\S+)/)}`;
  }

  /** Starts one more instance, behind nginx with TLS, and returns the public URL. */
  async addHttps(): Promise<string> {
    const { url, program } = await startProxy(this.folder, (PUBLIC_URL) => this.addInstance({ PUBLIC_URL }));
    this.servers.push(program);
    return url;
  }

  /** Runs `catraca limits` with these arguments. */
  limits(command: string): void {
    execFileSync(CATRACA, ["limits", ...command.split(" ")], { cwd: this.folder, env: this.settings, stdio: "pipe" });
  }

  get firstInstance(): Program {
    return this.servers[0]!;
  }

  /** Ends every instance. */
  async goDown(): Promise<void> {
    await Promise.all(this.servers.map((server) => server.end("SIGKILL")));
  }

  /** `rows` is a table, perhaps with a `WHERE`. */
  count(rows: string): number {
    const query = ["-readonly", "-cmd", ".timeout 10000", "catraca.db", `SELECT COUNT(*) FROM ${rows}`];
    return Number(execFileSync("sqlite3", query, { cwd: this.folder, encoding: "utf8" }));
  }

  get log(): string {
    return this.servers.map((server) => server.output).join("");
  }

  async logs(event: string): Promise<void> {
    await expect.poll(() => this.log).toContain(`event="${event}"`);
  }

  async stop(): Promise<void> {
    await this.goDown();
    await Promise.all([this.redis.kill(), this.mailbox.close()]);
  }
}
