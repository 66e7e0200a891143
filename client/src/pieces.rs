//! A job's scalars as numbered pieces, which are converted and packed on all cores as they leave.

use std::{
    borrow::Cow,
    collections::VecDeque,
    sync::mpsc::{Receiver, channel},
};

use bucketworks_packing::Piece;
use bucketworks_proto::{piece_items, v1};

use crate::{Progress, ScalarEncoding, Scalars, threads};

/// The most pieces that are prepared at once, whatever the number of cores. Each takes 2 MiB meanwhile.
const MOST_AHEAD: usize = 32;

/// Each piece of these vectors, with how far its vector has come once it is sent.
pub(crate) fn cut(vectors: &[Scalars]) -> impl Iterator<Item = (Scalars, Progress)> {
    vectors.iter().flat_map(|vector| {
        let (step, total) = (piece_items(vector.group.scalar_bytes()), vector.count());
        (0..total).step_by(step).map(move |first| {
            let done = total.min(first + step as u64);
            (vector.slice(first..done), Progress { step: "sending scalars", done, total })
        })
    })
}

/// Hands the pieces to `send` in order, until it takes no more.
pub(crate) fn send_all(
    vectors: &[Scalars],
    pack: bool,
    send: impl Fn(v1::ScalarPiece, Progress) -> bool,
) {
    let mut pieces = cut(vectors).zip(0..).peekable();
    threads::scope(|scope| {
        let mut ahead = VecDeque::<(Receiver<_>, _)>::new();
        let depth = threads::count().min(MOST_AHEAD);
        while let Some(((scalars, progress), number)) = pieces.next() {
            let (last, (done, piece)) = (pieces.peek().is_none(), channel());
            let quick =
                scalars.encoding == ScalarEncoding::Le && !(pack && scalars.worth_packing());
            let prepare = move || drop(done.send(scalars.into_piece(number, pack && !quick)));
            if quick || last {
                prepare()
            } else {
                scope.spawn(|_| prepare())
            }
            ahead.push_back((piece, progress));
            let due = if last { ahead.len() } else { ahead.len().saturating_sub(depth) };
            for (piece, progress) in ahead.drain(..due) {
                if !piece.recv().is_ok_and(|piece| send(piece, progress)) {
                    return;
                }
            }
        }
    });
}

impl Scalars {
    fn worth_packing(&self) -> bool {
        Piece::worth_packing(self.order(), &self.bytes)
    }

    /// Makes the message for one piece. Converting the scalars here spares the coordinator, whose
    /// cores all its clients share. Scalars that cannot be converted go as they are, so that the
    /// coordinator names the job's first fault.
    fn into_piece(mut self, number: u64, pack: bool) -> v1::ScalarPiece {
        if self.encoding != ScalarEncoding::Le
            && let Ok(converted) = self.codec().decode(&self.bytes, 0).map(Cow::into_owned)
        {
            (self.encoding, self.bytes) = (ScalarEncoding::Le, converted.into());
        }
        let encoding = v1::ScalarEncoding::from(self.encoding).into();
        if pack && self.encoding == ScalarEncoding::Le && self.worth_packing() {
            let packed = Piece::pack(self.order(), &self.bytes).into();
            return v1::ScalarPiece { number, encoding, ..packed };
        }
        v1::ScalarPiece { number, encoding, scalars: self.bytes, packing: None }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use bucketworks_curves::{Group, reference};
    use prost::Message;

    use super::*;

    const GROUP: Group = Group::Bn254G1;
    const PIECE: usize = 1 << 15;

    fn sent(encoding: ScalarEncoding, bytes: Vec<u8>, pack: bool) -> Vec<v1::ScalarPiece> {
        let pieces = RefCell::new(Vec::new());
        send_all(&[Scalars::new(GROUP, encoding, bytes).unwrap()], pack, |piece, _| {
            pieces.borrow_mut().push(piece);
            true
        });
        pieces.into_inner()
    }

    #[test]
    fn only_the_pieces_that_gain_are_packed_and_only_if_that_is_allowed() {
        let (uniform, zeros) = (reference::uniform_scalars(GROUP, 1, PIECE), vec![0; 32 * PIECE]);
        let scalars = [&zeros[..], &uniform, &zeros, &zeros[..320]].concat();
        for encoding in [ScalarEncoding::Le, ScalarEncoding::Montgomery] {
            for (pack, expected) in [(true, [true, false, true, true]), (false, [false; 4])] {
                let pieces = sent(encoding, scalars.clone(), pack);
                let found = pieces.iter().map(|piece| (piece.number, piece.packing.is_some()));
                assert!(found.eq((0..).zip(expected)), "{encoding}, {pack}");
                assert!(pieces.iter().all(|piece| piece.encoding() == v1::ScalarEncoding::Le));
                assert!(pieces[1].encoded_len() < uniform.len() + 16);
            }
        }
    }

    #[test]
    fn scalars_that_cannot_be_converted_go_as_they_are() {
        let scalars = [[0; 32], [0xff; 32]].concat();
        let piece = sent(ScalarEncoding::Be, scalars.clone(), true).remove(0);
        assert!(piece.encoding() == v1::ScalarEncoding::Be && piece.scalars == scalars);
    }
}
