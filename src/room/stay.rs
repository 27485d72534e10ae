//! A visit: using a pass, holding tickets, and leaving. None of it waits for Redis.

use std::time::Duration;

use super::adaptive::Load;
use super::line::Note;
use super::marks::Mark;
use super::snapshot::Snapshot;
use super::status::{Answer, Position};
use super::token::{Stage, Token};
use crate::domain::PassRef;
use crate::store::room::PassNews;

/// A hold longer than this is an order that awaits a slow payment. Its buyer keeps the pass but not the slot.
const LONGEST_CHECKOUT: Duration = Duration::from_secs(3_600);

/// Why a fan is let through without a slot.
#[derive(Clone, Copy)]
pub enum Invitation {
    Bypass,
    FailOpen,
}

impl Snapshot {
    /// The answer for a pass or a guest; `None` for anyone else.
    pub fn enter(&self, token: &Token) -> Option<Answer> {
        if token.stage == Stage::Inside {
            self.sight.generation.inbox().used.insert(token.number, token.time);
        } else if token.guest_until <= self.at {
            return None;
        }
        Some(Answer { position: Position::Admitted, token: None, now: self.at })
    }

    /// Makes the fan a guest for a while. Any place in line is kept for afterwards.
    pub fn invite(&self, token: Token, invitation: Invitation) -> Answer {
        let span = match invitation {
            Invitation::Bypass => self.settings.config.max_stay,
            Invitation::FailOpen => self.settings.config.idle_timeout,
        };
        self.sight.generation.inbox().tally.bypasses += 1;
        let token = Some(Token { guest_until: self.at + span.ms(), ..token });
        Answer { position: Position::Admitted, token, now: self.at }
    }

    /// Gives up the place or the slot. The token returned only keeps the visitor's id.
    pub fn leave(&self, token: Token) -> Token {
        let (generation, number) = (&self.sight.generation, token.number);
        if token.stage.has_number() {
            generation.marks.set(number, Mark::Ended);
            let mut inbox = generation.inbox();
            inbox.news.push(PassNews { number, left: true, ..PassNews::default() });
            inbox.note([match token.stage {
                Stage::Entrant => Note::Drawn { number },
                _ => Note::Gone { rank: token.rank },
            }]);
        }
        self.outsider(token.visitor, token.binding)
    }

    /// How the backend did for a request, for `adaptive`.
    pub fn observe(&self, latency: Duration, failed: bool) {
        self.sight.generation.inbox().load.add(Load::one(latency, failed));
    }

    /// `None` for a guest, who has no slot.
    pub fn pass_ref(&self, token: &Token) -> Option<PassRef> {
        let name = || PassRef(format!("{}:{}:{}", self.settings.name, token.generation, token.number).into());
        (token.stage == Stage::Inside).then(name)
    }

    pub(super) fn hold(&self, number: u32, lasts: Duration) {
        let held_until = Some(self.sight.clock.now() + lasts.as_millis() as u64);
        let news = PassNews { number, held_until, bought: lasts > LONGEST_CHECKOUT, ..PassNews::default() };
        self.sight.generation.inbox().news.push(news);
    }

    pub(super) fn finish(&self, number: u32) {
        self.sight.generation.inbox().news.push(PassNews { number, bought: true, ..PassNews::default() });
    }
}

/// The room, generation and number that [`Snapshot::pass_ref`] wrote.
pub(super) fn read_pass_ref(pass: &PassRef) -> Option<(&str, u64, u32)> {
    let mut parts = pass.0.split(':');
    Some((parts.next()?, parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}
