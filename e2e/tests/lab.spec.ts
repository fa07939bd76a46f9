import AxeBuilder from "@axe-core/playwright";
import { ANA, expect, test, type Person } from "../support/fixtures";

const LANES = ["Sign-in", "Email", "API"];
const RESULT = /(\d+) of (\d+) \w+ got through, where the limit left (\d+)\..* was (not )?turned away(?: (\d+) of (\d+) times)?/;

const figures = (visitor: Person, lane: string) => visitor.region(lane).getByRole("definition");
const button = (visitor: Person, name: string, region?: string) =>
  (region ? visitor.region(region) : visitor.page).getByRole("button", { name, exact: true });

async function openLab(visitor: Person) {
  // The island polls once it is alive.
  await Promise.all([visitor.page.waitForResponse("/lab/state"), visitor.page.goto("/lab")]);
}

/** By keyboard. Returns when the action is over, and the page shows its outcome. */
async function press(visitor: Person, name: string, region?: string) {
  const posted = visitor.page.waitForRequest((request) => request.method() === "POST");
  await button(visitor, name, region).press("Enter");
  await posted;
  await expect(visitor.page.locator("button[aria-disabled], .doing .waiting")).toHaveCount(0, { timeout: 120_000 });
}

test.describe("on a phone", () => {
  test.use({ viewport: { width: 360, height: 740 } });

  test("the tour sets up each step, whatever it finds, and shows button, result and lesson together", async ({ demo, visit }) => {
    const visitor = await visit(demo);
    const tour = visitor.region("Tour");
    const step = async (name: string, findings: RegExp[]) => {
      await press(visitor, name);
      await expect(tour.getByRole("listitem")).toHaveText(findings);
      await tour.scrollIntoViewIfNeeded();
      await expect(tour).toBeInViewport({ ratio: 0.99 });
    };
    await openLab(visitor);
    await press(visitor, "refuse", "API");
    await press(visitor, "Kill");

    await step("Start the tour", [/10 of 30 guesses.* not turned away/, /5 of 15 mails.* not turned away/, /100 of 300 calls.* not turned away/]);
    await expect(visitor.region("Sign-in")).toContainText("includes the guess that started the lock.");
    await step("Kill Redis", [/(19|20) of 30 guesses.* not turned away/, /15 of 15 mails.* not turned away/, /300 of 300 calls.* not turned away/]);
    await step("Restart a server", [/: 0 of 30 guesses.* left 0.* not turned away/]);
    await step("Refuse everything", [/: 0 of 30 .* 3 of 3 /, /: 0 of 15 .* was turned away/, /: 0 of 300 .* 60 of 60 /]);
    await step("See who paid", [
      /account under attack \((9|10) too many\).* the owner \(3 of 3/,
      /inbox \(10 too many\).* needs a link \(1 of 1/,
      /our servers \(200 too many\).* paying client \(60 of 60/,
    ]);
    await expect(visitor.region("Redis")).toContainText("running");
    await press(visitor, "Back");
    await expect(tour).toContainText("4 of 5");
    await press(visitor, "Start again");
    await expect(button(visitor, "Start the tour")).toBeVisible();

    await visitor.page.goto("/");
    await expect(visitor.region("Sign-in")).toContainText("10 of 10 left");
  });
});

test("the lab's buttons work in a browser that never reports an idle moment", async ({ demo, visit }) => {
  const visitor = await visit(demo);
  await visitor.page.addInitScript("window.requestIdleCallback = () => 0");
  await openLab(visitor);
  await press(visitor, "Kill");
  await expect(visitor.region("Redis")).toContainText("killed");
});

test("the comparison finds each mode within its bound", async ({ demo, visit }) => {
  const visitor = await visit(demo);
  await openLab(visitor);
  await press(visitor, "Compare the modes");
  const cell = (tooMany: string, turnedAway: string, mark = "") => new RegExp(`^${tooMany} too many${turnedAway} turned away${mark}$`);
  await expect(visitor.region("Comparison").getByRole("cell")).toHaveText([
    ...[cell("20", "0 of 3"), cell("10", "0 of 1", "default"), cell("200", "0 of 60", "default")],
    ...[cell("(9|10)", "0 of 3", "default"), cell("5", "0 of 1"), cell("100", "0 of 60")],
    ...[cell("0", "0 of 3"), cell("0", "0 of 1"), cell("0", "10 of 60")],
    ...[cell("0", "3 of 3"), cell("0", "1 of 1"), cell("0", "60 of 60")],
  ]);
  await expect(visitor.region("Redis")).toContainText("running");
  await expect(button(visitor, "allow", "API")).toHaveAttribute("aria-pressed", "true");

  const { page } = visitor;
  if (process.env.SCREENSHOTS) await visitor.region("Comparison").screenshot({ path: `${process.env.SCREENSHOTS}/lab.png` });
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme });
    expect((await new AxeBuilder({ page }).setLegacyMode().analyze()).violations).toEqual([]);
  }
});

test("whatever is pressed, no sentence disagrees with the figures", async ({ demo, visit }) => {
  let seed = Number(process.env.SEED ?? Date.now()) % 2147483646 || 1;
  console.log(`SEED=${seed}`);
  const below = (count: number) => (seed = (seed * 48271) % 2147483647) % count;
  const visitor = await visit(demo);
  await openLab(visitor);
  const groups = ["Tour", "Redis", ...LANES];
  for (let presses = 0; presses < 16; presses++) {
    const group = groups[below(groups.length)];
    const names = await visitor.region(group ?? "").getByRole("button").allInnerTexts();
    await press(visitor, names[below(names.length)] ?? "", group);

    const events = await visitor.region("Events").getByRole("listitem").allInnerTexts();
    for (const lane of LANES) {
      const story = await visitor.region(lane).locator(".story").innerText();
      const [, through, sent, left, never, failed = never ? "0" : "1", tries = "\\d+"] = RESULT.exec(story) ?? [];
      const tooMany = String(Math.max(0, Number(through) - Number(left)));
      await expect(figures(visitor, lane), story).toHaveText(sent ? [tooMany, new RegExp(`^${failed} of ${tries}$`)] : ["–", "–"]);
      // The abuser sends three times the limit.
      if (story.includes("With Redis up,")) expect([Number(through) <= Number(sent) / 3, failed], story).toEqual([true, "0"]);
      if (story.includes("under refuse")) expect([through, never], story).toEqual(["0", undefined]);
      const event = events.find((text) => text.includes(`${lane}: `));
      if (event) expect(RESULT.exec(event)?.slice(1)).toEqual(RESULT.exec(story)?.slice(1));
    }
  }
});

test("a reset in the middle of a flood leaves the demo as on a first start", async ({ demo, visit }) => {
  const visitor = await visit(demo);
  const state = async (): Promise<unknown> => (await visitor.page.request.get("/lab/state")).json();
  const first = await state();
  await visitor.guess(ANA, 10);
  await openLab(visitor);
  await press(visitor, "refuse", "Email");
  await press(visitor, "Freeze");
  // Its honest user waits a long time for a link that is held back.
  await button(visitor, "Send 15 mails").click();
  await expect(visitor.region("Email")).toContainText("With Redis down, under refuse");
  await press(visitor, "Reset the demo");
  expect(await state()).toEqual(first);
  await visitor.signIn(ANA);
});

test("a step outlasts a reload", async ({ demo, visit }) => {
  const visitor = await visit(demo);
  await openLab(visitor);
  await button(visitor, "Start the tour").click();
  await expect(visitor.region("API")).toContainText("got through, where");
  await visitor.page.reload();
  await expect(visitor.region("Tour")).toContainText("100 of 300 calls");
});

test.describe("far from Greenwich", () => {
  test.use({ timezoneId: "Asia/Kathmandu" });

  test("actions leave a trace in the visitor's time, and failures are told", async ({ demo, demoProgram, visit }) => {
    const visitor = await visit(demo);
    await openLab(visitor);
    await press(visitor, "Restart empty");
    const { events } = (await (await visitor.page.request.get("/lab/state")).json()) as { events: { seconds: number }[] };
    const time = new Date((events.at(-1)?.seconds ?? 0) * 1000).toLocaleTimeString("en-GB", { timeZone: "Asia/Kathmandu" });
    await expect(visitor.region("Events")).toContainText(`${time} Redis was restarted`);

    await press(visitor, "Thaw");
    await expect(visitor.page.getByRole("status")).toHaveText("Only a frozen Redis can be thawed.");
    await demoProgram.end("SIGINT");
    await expect(visitor.page.getByRole("status")).toContainText("The demo does not answer");
  });
});

test.describe("with scripts off", () => {
  test.use({ javaScriptEnabled: false });

  test("the lab's buttons still work", async ({ demo, visit }) => {
    const visitor = await visit(demo);
    await visitor.page.goto("/lab");
    await visitor.submit("Send 30 guesses");
    await expect(figures(visitor, "Sign-in")).toHaveText(["0", "0 of 3"]);
  });
});
