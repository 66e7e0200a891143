//! Which calls of one class go to one worker next.
//!
//! Only a few are in flight, so the order is decided here, where labels are known. Each class has a
//! queue of its own: a call never waits here for one of another class, and the worker ranks them.
//!
//! This is start-time fair queueing. Each label has a count of the work that it has been sent, and
//! the label with the lowest count goes next. One that had nothing waiting is first raised to the
//! count of the last call that started, so that it cannot save up while it is idle.

use std::collections::HashMap;

use super::{Queue, QueueTicket, TaskSize};

#[derive(Clone, Copy)]
struct QueuedCall {
    ticket: QueueTicket,
    label: usize,
    size: TaskSize,
    work: f64,
    seconds: f64,
}

/// The calls of one class to one worker. [`Queue::next_due`] returns the next call to send.
#[derive(Clone, Default)]
pub struct CallQueue {
    in_flight: Vec<QueuedCall>,
    /// Oldest first.
    waiting: Vec<QueuedCall>,
    /// The work that has been sent for each label, in additions.
    sent: HashMap<usize, f64>,
    /// The highest count in `sent` at which a call has started: fair queueing's virtual time.
    front: f64,
}

impl CallQueue {
    /// Queues a call of `work` additions, for a worker that does `speed` additions a second.
    pub fn enter(&mut self, ticket: QueueTicket, label: usize, work: f64, speed: f64) {
        if !self.waiting.iter().any(|call| call.label == label) {
            let sent = self.sent.entry(label).or_default();
            *sent = sent.max(self.front);
        }
        let (size, seconds) = (TaskSize::of(work, speed), work / speed);
        self.waiting.push(QueuedCall { ticket, label, size, work, seconds });
    }

    /// The position of the call of this size that is first in line, among those that pass `filter`.
    fn first(&self, size: TaskSize, filter: impl Fn(&QueuedCall) -> bool) -> Option<usize> {
        let calls = self.waiting.iter().enumerate();
        let calls = calls.filter(|(_, call)| call.size == size && filter(call));
        calls.min_by_key(|(_, call)| self.sent[&call.label].to_bits()).map(|(position, _)| position)
    }

    fn due(&self, size: TaskSize) -> Option<usize> {
        let in_flight = self.in_flight.iter().filter(|call| call.size == size);
        if size.is_enough(in_flight.clone().count(), in_flight.map(|call| call.seconds).sum()) {
            return None;
        }
        let position = self.first(size, |_| true)?;
        // A worker never makes small tasks wait for large ones, so a flood of them could starve a
        // label with large tasks. Hold a small call back once its label is ahead of such a label by
        // more than that label's next task.
        let label = self.waiting[position].label;
        let rival = self.first(TaskSize::Large, |call| call.label != label);
        let is_ahead = |rival: QueuedCall| self.sent[&label] > self.sent[&rival.label] + rival.work;
        (!rival.is_some_and(|rival| is_ahead(self.waiting[rival]))).then_some(position)
    }
}

impl Queue for CallQueue {
    fn next_due(&mut self) -> Option<QueueTicket> {
        let position = self.due(TaskSize::Large).or_else(|| self.due(TaskSize::Small))?;
        let call = self.waiting.remove(position);
        let sent = self.sent.entry(call.label).or_default();
        self.front = self.front.max(*sent);
        *sent += call.work;
        self.in_flight.push(call);
        Some(call.ticket)
    }

    fn leave(&mut self, ticket: QueueTicket) {
        self.in_flight.retain(|call| call.ticket != ticket);
        self.waiting.retain(|call| call.ticket != ticket);
        if self.in_flight.is_empty() && self.waiting.is_empty() {
            // Start again from zero: a count that grew for months would lose a small call to
            // rounding.
            self.sent.clear();
            self.front = 0.0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::party::all_due;

    /// A unit of work takes a millisecond, so a call is small below 50.
    const SPEED: f64 = 1000.0;

    /// The share of a worker that the first label gets. Each label keeps so many calls of one
    /// work open, and the worker runs one at a time, small ones first. A caller takes as long to come back
    /// as the worker takes over its next call.
    fn share(labels: [(u64, f64); 2]) -> f64 {
        let (mut queue, mut done, mut sent) = (CallQueue::default(), [0.0; 2], Vec::new());
        let label = |ticket: QueueTicket| (ticket % 2) as usize;
        let enter = |queue: &mut CallQueue, ticket| {
            queue.enter(ticket, label(ticket), labels[label(ticket)].1, SPEED);
            all_due(queue)
        };
        for (first, (calls, ..)) in (0..).zip(labels) {
            (0..calls).for_each(|call| sent.extend(enter(&mut queue, 2 * call + first)));
        }
        let mut away = None;
        while done[0] + done[1] < 20_000.0 {
            let small = sent.iter().position(|&ticket| labels[label(ticket)].1 < 50.0);
            let ticket = sent.remove(small.unwrap_or(0));
            done[label(ticket)] += labels[label(ticket)].1;
            queue.leave(ticket);
            sent.extend(all_due(&mut queue));
            if let Some(back) = away.replace(ticket) {
                sent.extend(enter(&mut queue, back + 1000));
            }
        }
        done[0] / (done[0] + done[1])
    }

    #[test]
    fn two_labels_get_half_each_whatever_the_number_and_size_of_their_calls() {
        for labels in [
            [(32, 100.0), (4, 100.0)],
            [(24, 100.0), (3, 100.0)],
            [(32, 200.0), (4, 50.0)],
            [(128, 5.0), (16, 5.0)],
            [(32, 30.0), (4, 30.0)],
            [(32, 5.0), (4, 100.0)],
            [(32, 100.0), (4, 5.0)],
        ] {
            let share = share(labels);
            assert!((0.45..=0.55).contains(&share), "{labels:?}: {share}");
        }
    }

    #[test]
    fn a_label_that_was_idle_goes_next_but_has_saved_nothing_up() {
        let mut queue = CallQueue::default();
        (0..50).for_each(|ticket| queue.enter(ticket, 0, 100.0, SPEED));
        for ticket in 0..20 {
            all_due(&mut queue);
            queue.leave(ticket);
        }
        (100..150).for_each(|ticket| queue.enter(ticket, 1, 100.0, SPEED));
        let order = [(); 5].map(|()| {
            let ticket = queue.next_due().unwrap();
            queue.leave(ticket);
            ticket
        });
        assert_eq!(order, [100, 21, 101, 22, 102]);
    }

    #[test]
    fn a_few_small_calls_pass_any_backlog_of_large_ones() {
        let mut queue = CallQueue::default();
        (0..60).for_each(|ticket| queue.enter(ticket, ticket as usize % 3, 100.0, SPEED));
        assert_eq!(all_due(&mut queue), [0, 1]);
        (100..108).for_each(|ticket| queue.enter(ticket, 3, 5.0, SPEED));
        assert_eq!(all_due(&mut queue).len(), 8);
    }
}
