//! The engine's hard inputs and random MSMs, on a card, against arkworks.

use std::sync::Arc;

use bucketworks_backend::{
    Error, Form, InputError, Layout, Multipliers, Runner, ScalarEncoding::Le,
};
use bucketworks_curves::{
    Check, Group, PointEncoding,
    cases::{self, Case},
    reference,
};

use crate::Gpu;

/// The widest window that is forced. Wider ones take no other path, only more memory.
const WIDEST: u32 = 11;

impl Gpu {
    /// Checks a group in each of its forms, and returns the number of MSMs that were right.
    pub fn check(&self, group: Group) -> Result<usize, Error> {
        let forms = if group.edwards().is_some() {
            &[Form::Edwards, Form::Weierstrass][..]
        } else {
            &[Form::Auto]
        };
        let mut suite = Suite { gpu: self.clone(), group, passed: 0 };
        for &form in forms {
            suite.gpu.form = form;
            suite.run()?;
        }
        Ok(suite.passed)
    }
}

struct Suite {
    gpu: Gpu,
    group: Group,
    passed: usize,
}

impl Suite {
    fn run(&mut self) -> Result<(), Error> {
        let group = self.group;
        // Short segments make carries, trees of them and several chunks out of few points.
        for (name, cases) in cases::HARD {
            for case in cases(group) {
                for forced in [(None, None), (Some(8), Some(2)), (Some(1), Some(3))] {
                    self.check(name, &case, forced, Layout::NONE)?;
                }
            }
        }
        for width in 1..=WIDEST {
            let forced = (Some(width), Some(1 + width % 5));
            self.check("random terms", &Case::random(group, width.into()), forced, Layout::NONE)?;
        }
        for (stride, multipliers) in [(100, Multipliers::One), (37, Multipliers::OneTwo)] {
            let layout = Layout::new(group, stride, multipliers);
            self.check("a table", &Case::random(group, stride.into()), (Some(7), None), layout)?;
        }
        let crowd = Case::distinct(group, vec![5u8.into(); 1500]);
        self.check("one crowded bucket", &crowd, (None, None), Layout::NONE)?;
        self.outside_the_subgroup()
    }

    fn engine(&self, (width, segment): (Option<u32>, Option<u32>)) -> Runner {
        let mut gpu = self.gpu.clone();
        (gpu.width, gpu.segment) = (width, segment);
        Runner::on(Arc::new(gpu))
    }

    fn expect(&mut self, right: bool, what: impl std::fmt::Display) -> Result<(), Error> {
        self.passed += 1;
        let wrong = || Error::Device(format!("it is wrong in {} on {what}", self.group));
        right.then_some(()).ok_or_else(wrong)
    }

    fn check(
        &mut self,
        name: &str,
        case: &Case,
        forced: (Option<u32>, Option<u32>),
        layout: Layout,
    ) -> Result<(), Error> {
        let engine = self.engine(forced);
        let mut bases = engine.load_unchecked(case.group, &case.points)?;
        engine.build(&mut bases, layout)?;
        let sum = engine.msm_bytes(&bases, 0, Le, &case.scalars)?;
        self.expect(
            sum == case.expected,
            format_args!("{name}, with window and segment {forced:?}"),
        )
    }

    /// Trusted bases on a sub-range, and a scalar that is the order itself.
    fn outside_the_subgroup(&mut self) -> Result<(), Error> {
        let (group, engine) = (self.group, self.engine((None, Some(1))));
        let points: Vec<_> = (0..7).flat_map(|seed| reference::curve_point(group, seed)).collect();
        let bases = engine.bases(group, PointEncoding::Raw, &points, Check::Curve)?;
        let mut scalars = reference::uniform_scalars(group, 1, 6);
        let expected = reference::double_and_add(group, &points[group.point_bytes()..], &scalars);
        self.expect(engine.msm_bytes(&bases, 1, Le, &scalars)? == expected, "trusted bases")?;
        scalars.splice(5 * group.scalar_bytes().., cases::le(group, &group.parameters().order));
        let refusal = Err(InputError::Scalar { index: 5 }.into());
        self.expect(engine.msm_bytes(&bases, 1, Le, &scalars) == refusal, "a scalar out of range")
    }
}
