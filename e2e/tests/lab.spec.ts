import AxeBuilder from "@axe-core/playwright";
import { ANA, expect, test } from "../support/fixtures";
import { Lab } from "../support/lab";
import { saveReadmePictures } from "../support/readme-pictures";

const PHONE = { width: 390, height: 720 };
const LAPTOP = { width: 1366, height: 650 };

/** At both sizes, the top of the page has the tour with its drawing, and the drawing's labels can be read. */
async function checkTheFirstScreen(lab: Lab) {
  const { page } = lab.visitor;
  for (const size of [LAPTOP, PHONE]) {
    await page.setViewportSize(size);
    await page.evaluate(() => { window.scrollTo(0, 0); });
    const labels = lab.requests.locator(".label:not(:empty)");
    for (const shown of [lab.visitor.region("Tour"), lab.requests.locator(".requests"), ...(await labels.all())]) {
      await expect(shown).toBeInViewport({ ratio: 0.99 });
    }
    const texts = await labels.evaluateAll((all) =>
      all.map((label) => {
        const range = document.createRange();
        range.selectNodeContents(label);
        return range.getBoundingClientRect().toJSON() as DOMRect;
      }),
    );
    for (const [index, text] of texts.entries()) {
      expect(text.height, "the height of a label").toBeGreaterThanOrEqual(12);
      const overprinted = texts.slice(0, index).filter((other) => other.top === text.top && other.right > text.left);
      expect(overprinted).toEqual([]);
    }
  }
}

test("the tour plays each default, shows what each lesson says, and ends with who pays", async ({ demo, visit }) => {
  const visitor = await visit(demo);
  const lab = await Lab.open(visitor);
  const tour = visitor.region("Tour");
  const part = async (button: string, heading: string, mode: string, captions: Record<string, string | RegExp>) => {
    await lab.press(button);
    await expect(tour).toContainText(heading);
    await expect(lab.button(mode)).toHaveAttribute("aria-pressed", "true");
    for (const [who, result] of Object.entries(captions)) await expect(lab.caption(who)).toHaveText(result);
    await checkTheFirstScreen(lab);
  };
  await checkTheFirstScreen(lab);
  await lab.press("refuse");
  await expect(lab.requests).toContainText("Sign-in under refuse (no outage yet)");
  await lab.press("Kill Redis");

  await part("Start the tour", "1 of 8", "limit_locally", {
    Attacker: "10 served, 6 refused, locked for 30 minutes",
    User: "6 served",
    Engineer: "no alert",
  });
  await part("Next", "2 of 8", "limit_locally .default", { Attacker: "16 served, 6 of them beyond the limit", Engineer: "woken by 2 alerts" });
  // Server A serves 8 more after its restart, and server B the 2 that it had left.
  await part("Next", "3 of 8", "limit_locally", { Attacker: "26 served, 16 of them beyond the limit, 6 refused, locked for 30 minutes" });
  await expect(lab.part("Attacker")).toContainText("26 of 32 served");
  await expect(lab.part("Database")).toContainText("has recorded 1 lock");
  await part("Next", "4 of 8", "database", {
    Attacker: "10 served, 22 refused, locked for 30 minutes",
    Database: "written to by 10 of 32 requests",
  });
  await expect(lab.marks("served.wrote")).toHaveCount(10);
  await part("Next", "5 of 8", "share", {
    Attacker: /^\d+ served, \d+ refused, locked/,
    User: "5 served, 1 turned away, 1 user locked for 30 minutes",
  });
  const email = { Attacker: "8 served, 3 of them beyond the limit", User: "1 served" };
  await part("Next", "6 of 8", "allow .default", email);
  const api = { Attacker: "32 served, 22 of them beyond the limit", User: "8 served" };
  await part("Next", "7 of 8", "allow .default", api);
  await part("Back", "6 of 8", "allow", email);
  await visitor.page.request.post("/lab/tour/6");
  await expect(tour).toContainText("7 of 8");
  await part("Next", "8 of 8", "allow", api);
  await expect(tour.getByRole("paragraph")).toHaveText([/^On sign-in, .* account pays/, /^On email, .* mailbox pays/, /^On the API, .* servers pay/]);
  await expect(tour.getByRole("button").first()).toHaveText("Compare");
  await lab.press("Restart B");
  await expect(tour).toContainText("paused at 8 of 8");

  await part("Start again", "Take the tour", "limit_locally", { Attacker: "nothing sent yet", Engineer: "no alert" });
  await expect(lab.button("Start again")).toBeFocused();
  await expect(lab.part("Redis")).toContainText("keeps the counts");
  await visitor.page.goto("/");
  await expect(visitor.region("Sign-in")).toContainText("10 of 10 left");
});

test.describe("on a phone", () => {
  test.use({ viewport: PHONE });

  test("the buttons hold still under the drawing, and a reset cuts an attack short", async ({ demo, visit }) => {
    const visitor = await visit(demo);
    // The links to the metrics name new ports after a reset.
    const state = async () => ({ ...((await (await visitor.page.request.get("/lab/state")).json()) as object), metrics: [] });
    const first = await state();
    await visitor.guess(ANA, 10);
    // Chromium may never report an idle moment, and the island must start all the same.
    await visitor.page.addInitScript("window.requestIdleCallback = () => 0");
    const lab = await Lab.open(visitor);

    await visitor.region("The system").evaluate((system) => { system.scrollIntoView({ block: "end" }); });
    const top = async () => (await lab.button("Attack").boundingBox())?.y ?? NaN;
    const before = await top();
    await lab.press("Attack");
    await expect(lab.caption("Attacker")).toContainText("locked");
    expect(Math.abs((await top()) - before)).toBeLessThan(2);
    await expect(lab.requests.locator(".requests")).toBeInViewport({ ratio: 0.99 });

    await lab.button("Attack").click();
    await expect(lab.part("Attacker")).not.toContainText("of 16 served");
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

  // For each of allow, limit_locally, share, refuse and database: the attacker's victim, the user, and any writes.
  const expected = {
    "Sign-in": [
      ["38 guesses beyond the limit", "6 served"],
      // Server A has two guesses left for the last attack, unless it has heard of B's lock by then.
      [/^1[678] guesses beyond the limit$/, "6 served"],
      ["0 guesses beyond the limit", "5 served, 1 turned away, 1 user locked for 30 minutes"],
      ["0 guesses beyond the limit", "6 turned away"],
      ["0 guesses beyond the limit", "6 served", "written to by 16 of 54 requests"],
    ],
    Email: [
      ["19 mails beyond the limit", "1 served"],
      ["9 mails beyond the limit", "1 served"],
      ["1 mail beyond the limit", "1 served"],
      ["0 mails beyond the limit", "1 served, 1 of them late"],
      ["0 mails beyond the limit", "1 served", "written to by 6 of 25 requests"],
    ],
    API: [
      ["38 calls beyond the limit", "8 served"],
      ["18 calls beyond the limit", "8 served"],
      ["5 calls beyond the limit", "5 served, 3 turned away"],
      ["0 calls beyond the limit", "8 turned away"],
      ["0 calls beyond the limit", "8 served", "written to by 18 of 56 requests"],
    ],
  };
  for (const [surface, results] of Object.entries(expected)) {
    await expect(visitor.region(`${surface} compared`).locator(".result")).toHaveText(results.flat());
  }
  await expect(visitor.region("Sign-in compared").locator(".conclusion dd")).toHaveText([
    /^Served beyond the limit: 1[678] instead of 38 \(allow\)$/,
    "User's requests turned away: 0 instead of 1 (share) or 6 (refuse)",
    "Counted in the database: 0 instead of 16 (database)",
    /^Served beyond the limit: 1[678] instead of 0 \(share, refuse, database\)$/,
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

test("the attacker's count goes on when Redis comes back, and a lost demo is told", async ({ demo, demoProgram, visit }) => {
  const lab = await Lab.open(await visit(demo));
  for (const name of ["Email", "Kill Redis", "Attack", "Start Redis", "Attack"]) await lab.press(name);
  await lab.requests.getByText("The requests as a table").click();
  // Under `allow` nobody counted the first attack, so Redis grants the whole limit again.
  await expect(lab.requests.getByRole("row")).toHaveText(
    [
      "Who Server What happened",
      "Redis both went down",
      /^Engineer\s[AB]\swoken by an alert$/,
      /^Engineer\s[AB]\swoken by an alert$/,
      "Attacker A 4 served within the limit",
      "Attacker B 1 served within the limit",
      "Attacker B 3 served beyond the limit",
      "Redis both came back",
      "Attacker A 4 served beyond the limit",
      "Attacker B 1 served beyond the limit",
      "Attacker B 3 refused",
    ],
    { useInnerText: true },
  );
  await expect(lab.caption("Attacker")).toHaveText("13 served, 8 of them beyond the limit, 3 refused");

  // A link that was held back stays late, and no more than that, when Redis goes down again.
  for (const name of ["refuse", "Kill Redis", "Get a link"]) await lab.press(name);
  await expect(lab.caption("User")).toHaveText("1 still held back");
  for (const name of ["Start Redis", "Kill Redis"]) await lab.press(name);
  await expect(lab.caption("User")).toHaveText("1 served, 1 of them late");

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
