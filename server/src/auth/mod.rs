//! Signing in, changing the password, getting an API token, and recovering an account by email.

mod admission;
mod check;
mod guess;
mod lockout;
pub mod recovery;
mod sign_in;
mod tokens;

pub use self::{
    admission::Admission,
    check::Refusal,
    lockout::{LockScope, Lockout, lock_for_all, lock_for_one, next_lock},
    sign_in::{change_password, has_just_changed_password, sign_in},
    tokens::{token_for_password, token_for_session},
};
