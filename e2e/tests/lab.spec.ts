import AxeBuilder from "@axe-core/playwright";
import { ANA, expect, test } from "../support/fixtures";
import { Lab } from "../support/lab";
import { saveReadmePictures } from "../support/readme-pictures";

test.describe("on a phone", () => {
  test.use({ viewport: { width: 390, height: 740 } });

  test("each part of the tour sets the system up, and its picture shows what its lesson says", async ({ demo, visit }) => {
    const visitor = await visit(demo);
    const lab = await Lab.open(visitor);
    const tour = visitor.region("Tour");
    const part = async (button: string, heading: string, mode: string, captions: Record<string, string | RegExp>) => {
      await lab.press(button);
      await expect(tour).toContainText(heading);
      await expect(lab.button(mode)).toHaveAttribute("aria-pressed", "true");
      for (const [who, result] of Object.entries(captions)) await expect(lab.caption(who)).toHaveText(result);
      await lab.requests.locator(".requests").evaluate((drawing) => drawing.scrollIntoView({ block: "end" }));
      for (const shown of [visitor.region("The system"), tour]) await expect(shown).toBeInViewport({ ratio: 0.99 });
    };
    await lab.press("refuse");
    await expect(lab.requests).toContainText("Sign-in under refuse (no outage yet)");
    await lab.press("Kill Redis");

    await part("Start the tour", "1 of 6", "limit_locally", {
      Attacker: "10 served, 6 rightly refused, locked for 30 minutes",
      User: "6 served",
      Engineer: "no alert",
    });
    await part("Next", "2 of 6", "limit_locally", { Attacker: "10 served, 6 served beyond the limit", Engineer: "woken by 2 alerts" });
    // Server A serves 8 more after its restart, and server B the 2 that it had left.
    await part("Next", "3 of 6", "limit_locally", { Attacker: /^10 served, 16 served beyond the limit.* locked/ });
    await expect(lab.part("Database")).toContainText("keeps 1 sign-in lock");
    const underShare = { Attacker: /^\d+ served, \d+ rightly refused/, User: "5 served, 1 turned away, locked for 30 minutes" };
    await part("Next", "4 of 6", "share", underShare);
    await part("Next", "5 of 6", "refuse", { Attacker: "8 rightly refused", User: "1 sent after the outage" });
    await part("Back", "4 of 6", "share", underShare);
    await expect(lab.part("Redis")).toContainText("down");

    await visitor.page.request.post("/lab/tour/5");
    await expect(lab.caption("Attacker")).toHaveText("10 served, 22 served beyond the limit");
    await expect(tour.getByRole("button").first()).toHaveText("Compare");
    await lab.press("Restart B");
    await expect(tour).toContainText("paused at 6 of 6");

    await part("Start again", "Take the tour", "limit_locally", { Attacker: "nothing sent yet", Engineer: "no alert" });
    await expect(lab.button("Start again")).toBeFocused();
    await expect(lab.part("Redis")).toContainText("keeps the counts");
    await visitor.page.goto("/");
    await expect(visitor.region("Sign-in")).toContainText("10 of 10 left");
  });

  test("the system stays in reach under the captions, and a reset cuts an attack short", async ({ demo, visit }) => {
    const visitor = await visit(demo);
    // The links to the metrics name new ports after a reset.
    const state = async () => ({ ...((await (await visitor.page.request.get("/lab/state")).json()) as object), metrics: [] });
    const first = await state();
    await visitor.guess(ANA, 10);
    // Chromium may never report an idle moment, and the island must start all the same.
    await visitor.page.addInitScript("window.requestIdleCallback = () => 0");
    const lab = await Lab.open(visitor);

    await lab.button("Attack").click();
    await expect(lab.marks("served").first()).toBeAttached();
    await lab.caption("Engineer").scrollIntoViewIfNeeded();
    await expect(lab.button("Kill Redis")).toBeInViewport({ ratio: 1 });
    await lab.button("Kill Redis").click();
    await expect(lab.caption("Engineer")).toContainText("woken");

    await lab.press("Reset the demo");
    expect(await state()).toEqual(first);
    await visitor.signIn(ANA);
  });
});

test("the comparison shows a cost of every mode, and leaves the visitor's system alone", async ({ demo, visit }) => {
  const visitor = await visit(demo);
  const { page } = visitor;
  const lab = await Lab.open(visitor);
  await lab.button("Compare the modes").click();
  await expect(lab.status).toContainText(/Comparing the modes: .*, \d of 3/);
  await expect(visitor.region("Sign-in compared")).toBeInViewport();

  // While the lab is busy its buttons are disabled, a post is refused, and the progress stays.
  await page.reload();
  await expect(page.getByRole("main").getByRole("button", { disabled: false })).toHaveText([/^Reset the demo/]);
  expect((await page.request.post("/lab/kill")).status()).toBe(409);
  await expect(lab.status).toHaveText("Comparing the modes: API, 3 of 3… Another button was ignored meanwhile.", { timeout: 180_000 });
  await lab.isIdle();

  // For each of allow, limit_locally, share and refuse: the attacker's victim and the user.
  const expected = {
    "Sign-in": [
      ["38 guesses beyond the limit", "6 served"],
      // Server A has two guesses left for the last attack, unless it has heard of B's lock by then.
      [/^1[678] guesses beyond the limit$/, "6 served"],
      ["0 guesses beyond the limit", "1 turned away, locked for 30 minutes"],
      ["0 guesses beyond the limit", "6 turned away"],
    ],
    Email: [
      ["19 mails beyond the limit", "1 served"],
      ["9 mails beyond the limit", "1 served"],
      ["1 mail beyond the limit", "1 served"],
      ["0 mails beyond the limit", "1 sent after the outage"],
    ],
    API: [
      ["38 calls beyond the limit", "8 served"],
      ["18 calls beyond the limit", "8 served"],
      ["5 calls beyond the limit", "3 turned away"],
      ["0 calls beyond the limit", "8 turned away"],
    ],
  };
  for (const [surface, results] of Object.entries(expected)) {
    await expect(visitor.region(`${surface} compared`).locator(".result")).toHaveText(results.flat());
  }
  await expect(visitor.region("Sign-in compared").locator(".verdict dd")).toHaveText([
    /^Served beyond the limit: 1[678] instead of 38 \(allow\)$/,
    "User turned away: 0 instead of 1 (share) or 6 (refuse)",
    /^Served beyond the limit: 1[678] instead of 0 \(share, refuse\)$/,
    /^No\./,
  ]);
  await expect(visitor.region("Email compared")).toContainText("In this outage, yes: limit_locally and share.");
  await expect(visitor.region("API compared")).toContainText("In this outage, yes: limit_locally.");
  await expect(lab.caption("Attacker")).toHaveText("nothing sent yet");
  await expect(lab.part("Redis")).toContainText("keeps the counts");

  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    expect((await new AxeBuilder({ page }).setLegacyMode().analyze()).violations).toEqual([]);
  }
  await page.setViewportSize({ width: 360, height: 740 });
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
  if (process.env.SCREENSHOTS) await saveReadmePictures(lab, process.env.SCREENSHOTS);
});

test("a limiter that works again is not shown beyond the limit, and a lost demo is told", async ({ demo, demoProgram, visit }) => {
  const lab = await Lab.open(await visit(demo));
  for (const name of ["Email", "Kill Redis", "Attack", "Start Redis", "Attack"]) await lab.press(name);
  await lab.requests.getByText("The requests as a table").click();
  await expect(lab.requests.getByRole("row")).toHaveText(
    [
      "Who Server What happened",
      "Redis both went down",
      /^Engineer\s[AB]\swoken by an alert$/,
      /^Engineer\s[AB]\swoken by an alert$/,
      "Attacker A 4 served",
      "Attacker B 1 served",
      "Attacker B 3 served beyond the limit",
      "Redis both came back",
      "Attacker A 4 served",
      "Attacker B 1 served",
      "Attacker B 3 rightly refused",
    ],
    { useInnerText: true },
  );
  await expect(lab.requests).toContainText("The count starts again");

  await demoProgram.end("SIGINT");
  await expect(lab.status).toContainText("The demo does not answer");
});

test.describe("with scripts off", () => {
  test.use({ javaScriptEnabled: false });

  test("the lab's buttons still work", async ({ demo, visit }) => {
    const visitor = await visit(demo);
    await visitor.page.goto("/lab");
    await visitor.submit("Sign in");
    await expect(visitor.region("The requests").locator(".requests .served")).toHaveCount(6);
  });
});
