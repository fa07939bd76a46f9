use std::io::{IsTerminal, Read, stdin};

use anyhow::Context;
use clap::Subcommand;

use crate::{
    accounts::{Hasher, TypedEmail, users},
    config::DatabaseSettings,
};

#[derive(Subcommand)]
pub enum Command {
    /// Create an account that can sign in at once. The password is read from a prompt, or from the
    /// first line of standard input
    Add {
        /// The email address of the new account
        email: TypedEmail,
        #[command(flatten)]
        database: DatabaseSettings,
    },
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self::Add { email, database } = self;
        let password = read_password().context("cannot read the password")?;
        let hash = Hasher::default().check_and_hash(&password, &email.clean).await?;

        let database = database.location()?;
        let db = database.prepare().await?;
        database.describe_file().inspect(|file| eprintln!("note: {file}"));
        let email = users::resolve(&db, &email).await?;
        let user = users::create(&mut db.acquire().await?, &email, &hash).await?;
        db.close().await;
        println!(
            "Created {}",
            user.with_context(|| format!("{email} has an account already"))?.email
        );
        Ok(())
    }
}

fn read_password() -> std::io::Result<String> {
    if stdin().is_terminal() {
        return rpassword::prompt_password("Password: ");
    }
    let input = std::io::read_to_string(stdin().take(4096))?;
    Ok(input.lines().next().unwrap_or_default().into())
}
