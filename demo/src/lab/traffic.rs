//! Who sends how many requests to which server.

use crate::state::Sender;

use super::surface::Surface;

const SERVER_A: usize = 0;
const SERVERS: [usize; 2] = [0, 1];

/// The number of the attacker, who is the same person for as long as a system lives.
pub(super) const ATTACKER: u16 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    Attack,
    User,
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub sender: Sender,
    /// Each person has a number, from which their IP address and email address are made.
    pub person: u16,
    pub server: usize,
    /// Only sign-in uses this.
    pub has_right_password: bool,
}

impl Traffic {
    /// `new_person` gives the number of somebody who has sent nothing yet.
    pub(super) fn requests(
        self,
        surface: Surface,
        mut new_person: impl FnMut() -> u16,
    ) -> Vec<Request> {
        let facts = surface.facts();
        let mut requests = Vec::new();
        let mut add = |sender, person, server, has_right_password| {
            requests.push(Request { sender, person, server, has_right_password });
        };
        match self {
            // The attacker stays just under the limit on each server, and goes over it on both together.
            Self::Attack => {
                for server in to_each_server(facts.limit * 4 / 5) {
                    add(Sender::Attacker, ATTACKER, server, false);
                }
            }
            Self::User => {
                let user = new_person();
                for number in 1..=facts.user_requests {
                    add(Sender::User, user, SERVER_A, number == facts.user_requests);
                }
            }
        }
        requests
    }
}

/// Yields the index of server A `times` times, and then that of server B.
fn to_each_server(times: usize) -> impl Iterator<Item = usize> {
    SERVERS.into_iter().flat_map(move |server| std::iter::repeat_n(server, times))
}
