//! Keeps a worker that has stood still, say in a suspended machine, from going on with work that has been given to another.
//! Its permit stops it from recording an intent. This stops it from acting on one that it had recorded already.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::duration;
use crate::failure::{Failure, Result};

#[derive(Clone)]
pub struct Pulse {
    /// By the wall clock, since the monotonic one stops while the machine is suspended.
    last_beat: Arc<Mutex<SystemTime>>,
    longest_pause: Duration,
}

impl Pulse {
    pub fn new(longest_pause: Duration) -> Self {
        Self { last_beat: Arc::new(SystemTime::now().into()), longest_pause }
    }

    /// A pulse that has stopped stays so.
    pub fn beat(&self) {
        if !self.has_stopped() {
            *self.last_beat.lock() = SystemTime::now();
        }
    }

    fn has_stopped(&self) -> bool {
        self.last_beat.lock().elapsed().is_ok_and(|pause| pause > self.longest_pause)
    }

    /// Runs `work`, which gets no further turn once the pulse has stopped.
    pub async fn sustain<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        std::future::poll_fn(|cx| {
            if !self.has_stopped() {
                return work.as_mut().poll(cx);
            }
            let pause = duration::show(self.longest_pause);
            Poll::Ready(Err(Failure::passing(format!("the worker stood still for more than {pause}"))))
        })
        .await
    }
}
