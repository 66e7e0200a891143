//! The stable way in: load bases once, then run MSMs over them.

use bucketworks_curves::{
    CHUNK_POINTS, Check, Group, PointCodec, PointEncoding, ScalarCodec, ScalarEncoding,
};

use crate::{Backend, BackendKind, Cancel, Cpu, Error, Options, Span, Stripe, Task};

/// Computes MSMs on this machine. Calls block, and several threads may make them at once.
pub struct Engine {
    cpu: Cpu,
}

/// Validated points, in the form that one [`Engine`] computes on.
pub struct Bases {
    group: Group,
    count: usize,
    stripes: Vec<Stripe>,
}

impl Bases {
    /// Their group.
    pub fn group(&self) -> Group {
        self.group
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.count
    }
}

impl Engine {
    /// Starts an engine, once its backend has passed a known-answer test.
    pub fn new(options: &Options) -> Result<Self, Error> {
        Cpu::new(options).map(Self::from)
    }

    /// The multiplier in use. It is never [`BackendKind::Auto`].
    pub fn backend(&self) -> BackendKind {
        self.cpu.kind()
    }

    /// Validates and loads points that are laid end to end.
    pub fn bases(
        &self,
        group: Group,
        encoding: PointEncoding,
        points: &[u8],
        check: Check,
    ) -> Result<Bases, Error> {
        let codec = PointCodec::new(group, encoding)?;
        let count =
            bucketworks_curves::Error::whole("point", points.len() as u64, codec.point_bytes(), 0)?;
        let chunks =
            points.chunks(CHUNK_POINTS * codec.point_bytes()).zip((0..).step_by(CHUNK_POINTS));
        let stripes = chunks.map(|(chunk, first)| {
            let raw = self.cpu.validate(&codec, chunk, first, check)?;
            self.cpu.load(group, &raw, check)
        });
        Ok(Bases { group, count: count as usize, stripes: stripes.collect::<Result<_, _>>()? })
    }

    /// Loads `raw` points that the caller has made in the subgroup, with no check.
    #[doc(hidden)]
    pub fn load_unchecked(&self, group: Group, raw: &[u8]) -> Result<Bases, Error> {
        let chunks = raw.chunks(CHUNK_POINTS * group.point_bytes());
        let stripes = chunks.map(|chunk| self.cpu.load(group, chunk, Check::Subgroup));
        Ok(Bases {
            group,
            count: raw.len() / group.point_bytes(),
            stripes: stripes.collect::<Result<_, _>>()?,
        })
    }

    /// The sum of each scalar times its base, starting with base `offset`, as a `raw` point.
    /// Scalars are laid end to end, and must be below the group order.
    pub fn msm(
        &self,
        bases: &Bases,
        offset: usize,
        encoding: ScalarEncoding,
        scalars: &[u8],
    ) -> Result<Vec<u8>, Error> {
        let group = bases.group;
        let scalars = match encoding {
            // The backend checks the range as it recodes.
            ScalarEncoding::Le => scalars.into(),
            _ => ScalarCodec { group, encoding, reduce: false }.decode(scalars, 0)?,
        };
        let outcome = self.run(bases, offset, &scalars, &Cancel::default())?;
        Ok(group.combine(outcome.partials))
    }

    #[doc(hidden)]
    pub fn run(
        &self,
        bases: &Bases,
        offset: usize,
        scalars: &[u8],
        cancel: &Cancel,
    ) -> Result<crate::Outcome, Error> {
        let size = bases.group.scalar_bytes();
        let length = bucketworks_curves::Error::whole("scalar", scalars.len() as u64, size, 0)?;
        if offset.saturating_add(length as usize) > bases.count {
            return Err(Error::PastTheEnd {
                offset: offset as u64,
                length,
                count: bases.count as u64,
            });
        }
        let (mut spans, mut rest, mut next) = (Vec::new(), scalars, offset);
        while !rest.is_empty() {
            let (stripe, offset) = (&bases.stripes[next / CHUNK_POINTS], next % CHUNK_POINTS);
            let scalars;
            (scalars, rest) = rest.split_at(rest.len().min((stripe.count - offset) * size));
            spans.push(Span { stripe, offset, scalars });
            next += scalars.len() / size;
        }
        self.cpu.msm(&Task { group: bases.group, scalar_words: size / 8, spans: &spans }, cancel)
    }
}

#[doc(hidden)]
impl From<Cpu> for Engine {
    fn from(cpu: Cpu) -> Self {
        Self { cpu }
    }
}
