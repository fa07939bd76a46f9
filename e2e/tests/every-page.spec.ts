import AxeBuilder from "@axe-core/playwright";
import { ANA, BRUNO, HOME, NEW_PASSWORD, OFFICE, PASSWORD, expect, test, type Person } from "../support/fixtures";

const WCAG_22_AA = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"];
const SCREENS = { phone: { width: 360, height: 740 }, desktop: { width: 1280, height: 800 } };

/** Takes the visitor to every page of the demo, in each of its states. */
async function* everyPage(visitor: Person, elsewhere: Person): AsyncGenerator<string> {
  const { page } = visitor;
  const openLink = async (path: string) => {
    await expect(async () => {
      await page.goto("/inbox");
      await page.locator(`a[href*="${path}/"]`).first().click({ timeout: 500 });
    }).toPass();
  };

  for (const path of ["", "login", "signup", "reset", "unlock", "unlock/code", "inbox", "api/docs", "reset/x", "nowhere"]) {
    await page.goto(`/${path}`);
    yield path.replace("/", "-") || "home";
  }
  await visitor.guess(ANA, 8);
  yield "login-refused";
  await visitor.guess(ANA, 2);
  await expect(page.getByRole("timer")).toBeVisible();
  yield "locked";
  await visitor.submit("Send the unlock mail");
  yield "link-sent";
  await visitor.submit("Send again");
  yield "link-sent-again";
  await openLink("/unlock");
  yield "unlock-link";

  await page.goto("/reset");
  await visitor.submit("Send the link", { Email: BRUNO });
  yield "reset-sent";
  await openLink("/reset");
  const resetLink = page.url();
  await page.goto("/inbox");
  yield "inbox-full";
  await page.getByRole("link", { name: "HTML version" }).first().click();
  yield "mail";
  await page.goto(resetLink);
  await visitor.submit("Set the password", { "New password": "short" });
  yield "reset-link";
  await visitor.submit("Set the password", { "New password": NEW_PASSWORD });
  yield "home-member";
  await page.goto(resetLink);
  yield "used-link";
  await page.request.post(resetLink, { form: { password: PASSWORD } });
  await page.goto(`${resetLink}?done=first-kept`);
  yield "first-password-kept";
  for (const subject of ["Buy a second Redis", "A".repeat(90), "Third", "One too many"]) await visitor.sendNote(subject);
  await elsewhere.signIn(BRUNO, NEW_PASSWORD);
  await visitor.sendNote("Refused");
  yield "notifications";
  await page.goto("/account");
  await visitor.submit("Make a token", { "Token name": "laptop" });
  yield "new-token";
  await page.goto("/account/tokens?form=unknown");
  yield "token-not-shown";
  await page.goto("/account");
  yield "account";
  await visitor.follow("Revoke laptop");
  yield "confirm";
  await page.goto("/account");
  await visitor.submit("Change the password", { "Current password": NEW_PASSWORD, "New password": PASSWORD });
  yield "password-changed";
  await page.goto("/account");
  await page.request.post("/login", { form: { email: "ana@example.com", password: PASSWORD }, headers: { "x-forwarded-for": HOME } });
  await visitor.submit("Make a token", { "Token name": "from a stale tab" });
  yield "stale-tab";
  await visitor.tryPassword("anna@example.com", PASSWORD);
  yield "locked-mistyped";
  await page.goto("/notifications");
  await visitor.submit("Send the note", { Note: "No subject" });
  await page.request.post("/logout");
  await page.reload();
  yield "text-withheld";
  await page.goto("/lab");
  await page.getByRole("button", { name: "Start the tour" }).click();
  await expect(visitor.region("The requests")).toContainText("6 served");
  yield "lab";
}

// The layout depends only on the screen and the colours only on the scheme, so each is checked once.
// When SCREENSHOTS names a folder, all four combinations are checked and saved there.
const COMBINATIONS: [keyof typeof SCREENS, "light" | "dark"][] = [["phone", "dark"], ["desktop", "light"]];
if (process.env.SCREENSHOTS) COMBINATIONS.push(["phone", "light"], ["desktop", "dark"]);

for (const [screen, colorScheme] of COMBINATIONS) {
  const viewport = SCREENS[screen];
  test.describe(`${colorScheme}, on a ${screen}`, () => {
    test.use({ viewport, colorScheme });

    test("every page fits and meets WCAG 2.2 AA", async ({ demo, visit }) => {
      const visitor = await visit(demo, OFFICE);
      const { page } = visitor;
      for await (const name of everyPage(visitor, await visit(demo))) {
        await expect(visitor.heading).toBeVisible();
        // Legacy mode runs axe in the page itself, which is faster than opening a second page for it.
        const { violations } = await new AxeBuilder({ page }).setLegacyMode().withTags(WCAG_22_AA).analyze();
        const found = violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`));
        expect.soft(found, name).toEqual([]);
        expect.soft(await page.evaluate(() => document.documentElement.scrollWidth), name).toBe(viewport.width);
        if (process.env.SCREENSHOTS) {
          await page.screenshot({ path: `${process.env.SCREENSHOTS}/${screen}-${colorScheme}-${name}.png`, fullPage: true });
        }
      }
    });
  });
}
