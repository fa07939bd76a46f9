use app::islands::lab::{Cell, Control, LabState, Lane, Row};

use super::{
    Lab,
    board::Board,
    round::Round,
    stage::LIMITS_SENT,
    surface::{DEFAULT_MODES, MODES, SURFACES, Surface, meaning},
    tour,
};

impl Lab {
    pub(super) fn state(&self) -> LabState {
        self.stage.read_logs();
        let (busy, problem) = {
            let status = self.status.lock();
            (status.doing.map(|action| action.doing().into()), status.problem.clone())
        };
        let board = self.stage.board.lock();
        LabState {
            redis: board.redis,
            busy,
            problem,
            tour: tour::view(&board.tour, board.redis),
            lanes: SURFACES.map(|surface| lane(&board, surface)).into(),
            comparison: (0..MODES.len()).map(|index| row(&board, index)).collect(),
            events: board.events.iter().cloned().collect(),
        }
    }
}

fn lane(board: &Board, surface: Surface) -> Lane {
    let (facts, chosen) = (surface.facts(), board.modes[surface as usize]);
    let send = format!("Send {} {}", facts.limit * LIMITS_SENT, facts.abuse);
    let choice = |mode| Control {
        chosen: Some(mode == chosen),
        ..Control::new(format!("{mode}"), &format!("mode/{}/{mode}", facts.setting.to_lowercase()))
    };
    let round = board.rounds[surface as usize].as_ref();
    Lane {
        name: facts.name.into(),
        policy: facts.policy.into(),
        cast: facts.cast.into(),
        modes: MODES.map(choice).into(),
        meaning: meaning(chosen).into(),
        reason: facts.reason.into(),
        controls: match surface {
            Surface::Auth => vec![
                Control::new(send, "guess-elsewhere"),
                Control::new("Same guesser again", "guess"),
            ],
            Surface::Email => vec![Control::new(send, "mail")],
            Surface::Api => vec![Control::new(send, "api")],
        },
        score: round.map(Round::score),
        story: round.map_or("Nothing has been sent yet.".into(), Round::story),
    }
}

fn row(board: &Board, index: usize) -> Row {
    let cell = |lane: usize| Cell {
        score: board.comparison.get(index).and_then(|rounds| rounds.get(lane)).map(Round::score),
        is_default: DEFAULT_MODES[lane] == MODES[index],
    };
    Row { mode: MODES[index].to_string(), cells: (0..SURFACES.len()).map(cell).collect() }
}
