//! Tells the person watching what is happening, and when.

use std::{fmt::Display, time::Instant};

pub struct Narrator {
    start: Instant,
}

impl Narrator {
    pub fn start() -> Self {
        Self {
            start: Instant::now(),
        }
    }

    /// Opens a step with what is about to be done.
    pub fn step(&self, text: impl Display) {
        println!();
        self.say(text);
    }

    /// Reports what came of the step.
    pub fn saw(&self, text: impl Display) {
        self.say(format_args!("  {text}"));
    }

    fn say(&self, text: impl Display) {
        println!("[{:5.1}s] {text}", self.start.elapsed().as_secs_f64());
    }
}
