import { execSync } from "node:child_process";
import { defineConfig } from "@playwright/test";

const FIND_CHROMIUM = "command -v chromium-headless-shell || command -v chromium";

export default defineConfig({
  testDir: "tests",
  fullyParallel: true,
  forbidOnly: true,
  // Several tests wait for a lock or a window to end, so two cores have room for three at a time.
  workers: 3,
  reporter: "list",
  // Generous, so that a busy machine fails nothing.
  timeout: 240_000,
  expect: { timeout: 30_000 },
  use: {
    actionTimeout: 30_000,
    launchOptions: {
      executablePath: execSync(FIND_CHROMIUM, { encoding: "utf8" }).trim(),
      // Playwright turns the back/forward cache off, and people's browsers have it on.
      ignoreDefaultArgs: ["--disable-back-forward-cache"],
      args: [
        "--enable-bfcache",
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
      ],
    },
  },
});
