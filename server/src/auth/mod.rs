//! Signing in, changing the password, getting an API token, and recovering an account by email.

mod check;
mod guess;
mod lockout;
pub mod recovery;
mod sign_in;
mod sign_in_cookies;
mod tokens;

pub use self::{
    check::PasswordError,
    lockout::{LockScope, Lockout, find_lock, find_lock_on_all_accounts, next_lock},
    sign_in::{change_password, has_just_changed_password, sign_in},
    sign_in_cookies::SignInCookies,
    tokens::{token_for_password, token_for_session},
};
