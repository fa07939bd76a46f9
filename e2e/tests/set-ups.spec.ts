import AxeBuilder from "@axe-core/playwright";
import { ANA, PASSWORD, expect, test, type Person } from "../support/fixtures";

/** Checks a page that the demo cannot show, and so `every-page.spec.ts` does not reach. */
async function checkPage({ page }: Person, name: string): Promise<void> {
  expect((await new AxeBuilder({ page }).setLegacyMode().analyze()).violations).toEqual([]);
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png`, fullPage: true });
}

test("a visitor who came over http is led to the https address, and signs in there", async ({ site, visit }) => {
  const https = await site.addHttps();
  const ana = await visit(await site.addInstance({ PUBLIC_URL: https }));
  await ana.page.goto("/account");
  await ana.submit("Sign in", { Email: ANA, Password: PASSWORD });
  await expect(ana.heading).toHaveText("This site needs https");
  await checkPage(ana, "use-https");

  await ana.follow(https);
  await ana.submit("Sign in", { Email: ANA, Password: PASSWORD });
  await expect(ana.page).toHaveURL(`${https}/account`);
});

test.describe("without a mail relay", () => {
  test.use({ settings: { SMTP_URL: "" } });

  test("pages say that the site sends no mail yet", async ({ site, visit }) => {
    const ana = await visit(site.url);
    const isTold = async (name: string) => {
      await expect(ana.page.getByText("site sends no mail yet")).toBeVisible();
      await checkPage(ana, `no-mail-${name}`);
    };
    await ana.page.goto("/reset");
    await isTold("form");
    await ana.submit("Send the link", { Email: ANA });
    await expect(ana.heading).toHaveText("No mail was sent");
    await isTold("link");
    await ana.signIn(ANA);
    await ana.page.goto("/notifications");
    await isTold("notifications");
    await ana.submit("Mail me an activity report");
    await isTold("report");
    await ana.guess("nobody@example.com", 10);
    await expect(ana.heading).toHaveText("Sign-in is paused");
    await isTold("locked");
  });
});
