import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test as base, type BrowserContext } from "@playwright/test";
import { Person } from "./person";
import { CATRACA, Program, type Settings } from "./program";
import { Site } from "./site";
import { SlowProxy } from "./slow-proxy";

interface Fixtures {
  settings: Settings;
  folder: string;
  site: Site;
  /** In front of `site`. */
  slowProxy: SlowProxy;
  /** A running `catraca demo`, and its URL. */
  demoProgram: Program;
  demo: string;
  /** Opens a new browser on `url`, at the address `ip`. */
  visit: (url: string, ip?: string) => Promise<Person>;
}

export const test = base.extend<Fixtures>({
  settings: [{}, { option: true }],

  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from the pattern
  folder: async ({}, use) => {
    const folder = await mkdtemp(join(tmpdir(), "catraca-e2e-"));
    await use(folder);
    await rm(folder, { recursive: true });
  },

  site: async ({ folder, settings }, use, info) => {
    const site = await Site.start(folder, settings);
    await use(site);
    await site.stop();
    await info.attach("server log", { body: site.log });
  },

  slowProxy: async ({ site }, use) => {
    const slowProxy = new SlowProxy(site.url);
    await slowProxy.open();
    await use(slowProxy);
    await slowProxy.close();
  },

  demoProgram: async ({ folder }, use) => {
    const demo = new Program(CATRACA, ["demo"], { LISTEN: "127.0.0.1:0", REDIS_TIMEOUT: "1s" }, folder);
    await use(demo);
    await demo.end("SIGINT");
  },

  demo: async ({ demoProgram }, use) => use(await demoProgram.prints(/running at (\S+)/)),

  visit: async ({ browser }, use) => {
    const contexts: BrowserContext[] = [];
    const complaints: string[] = [];
    await use(async (baseURL, ip) => {
      const extraHTTPHeaders: Settings = ip ? { "x-forwarded-for": ip } : {};
      const context = await browser.newContext({ baseURL, extraHTTPHeaders, ignoreHTTPSErrors: true });
      contexts.push(context);
      context.on("weberror", (error) => complaints.push(error.error().message));
      context.on("console", (message) => {
        if (/Content.Security.Policy|WASM function/i.test(message.text())) complaints.push(message.text());
      });
      context.on("request", (request) => {
        if (!/^https?:\/\/127\.0\.0\.1:/.test(request.url())) complaints.push(request.url());
      });
      return new Person(await context.newPage());
    });
    await Promise.all(contexts.map((context) => context.close()));
    expect(complaints, "script errors, CSP violations and requests to other hosts").toEqual([]);
  },
});

export { expect };
export { codeIn, linkIn, type Mail } from "./mailbox";
export { repeat, type Person } from "./person";
export * from "./site";
export type { SlowProxy };
