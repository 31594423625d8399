//! The ways in which a driver can be seen to fail a legal program.

use serde::{Deserialize, Serialize};

macro_rules! symptoms {
    ($($symptom:ident $id:literal $expected:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Symptom { $(#[serde(rename = $id)] $symptom,)* }

        impl Symptom {
            pub fn id(self) -> &'static str {
                match self { $(Symptom::$symptom => $id,)* }
            }

            pub fn expected(self) -> &'static str {
                match self { $(Symptom::$symptom => $expected,)* }
            }
        }
    };
}

symptoms! {
    Crash "crash" "a legal program runs to its end",
    Hang "hang" "every call of a legal program returns",
    CallFails "call-fails" "a legal call succeeds, unless resources run out",
    NotRefused "not-refused" "a call that must fail returns its error code, and creates nothing",
    WrongData "wrong-data" "memory holds what the commands wrote, in the order that the program gave them",
    WrongAnswer "wrong-answer" "a query describes the object as the program made it",
    Incomplete "incomplete" "the commands that a wait covers are complete when it returns",
    EarlierIncomplete "earlier-incomplete" "once a wait has seen a command complete, so are all that it follows",
    NeverCompletes "never-completes" "a flushed command completes once nothing holds it back",
    OutOfTurn "out-of-turn" "a command ends only after those that it must follow",
    CallbackMissing "callback-missing" "a callback runs when its command reaches the status",
    CallbackRepeated "callback-repeated" "each callback runs once",
    CallbackStatus "callback-status" "a callback gets the status that it was registered for, or the command's error",
    DestroyedEarly "destroyed-early" "an object is deleted only after its references, children and commands are gone",
    NeverDestroyed "never-destroyed" "an object is deleted once its references, children and commands are gone",
    DestructorOrder "destructor-order" "the destructor that was registered last runs first",
}

impl Symptom {
    /// Whether it is seen by giving up a wait.
    pub fn is_timeout(self) -> bool {
        matches!(self, Symptom::Hang | Symptom::NeverCompletes | Symptom::CallbackMissing | Symptom::NeverDestroyed)
    }

    /// Whether it says little about its cause, so that one fault may show as any of these.
    pub fn is_consequence(self) -> bool {
        use Symptom::*;
        matches!(
            self,
            Crash
                | Hang
                | CallFails
                | WrongData
                | Incomplete
                | EarlierIncomplete
                | OutOfTurn
                | DestroyedEarly
                | NeverCompletes
                | CallbackMissing
        )
    }
}
