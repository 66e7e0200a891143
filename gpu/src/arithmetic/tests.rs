//! The PTX that NVRTC makes of the routines, run by an interpreter against big integers.

use std::collections::HashMap;

use bucketworks_curves::{Group, reference};
use num_bigint::BigUint;

use super::emit::Syntax;
use crate::{source, tests::nvrtc};

const PROBE: &str = r#"
extern "C" __global__ void probe(fp *io) {
    fp a = io[0], b = io[1];
    io[2] = fp_add(a, b), io[3] = fp_sub(a, b), io[4] = fp_mul(a, b);
    io[5] = fp_square(a), io[6] = fp_dot(a, b, b, b);
}"#;

/// Runs straight-line PTX whose one pointer is to `memory`. An unknown instruction panics, and so
/// does a carry that is read without having been written just before.
fn interpret(ptx: &str, memory: &mut [u32]) {
    let body = ptx.split_once(".entry probe").unwrap().1.split_once('{').unwrap().1;
    let code: String = body.lines().map(|line| line.split("//").next().unwrap()).collect();
    let (mut registers, mut carry) = (HashMap::<&str, u32>::new(), None::<i64>);
    for statement in code.split(';') {
        let mut tokens =
            statement.split([' ', '\t', ',', '{', '}', '[', ']']).filter(|token| !token.is_empty());
        let Some(name) = tokens.next() else { continue };
        let (parts, operands): (Vec<_>, Vec<_>) = (name.split('.').collect(), tokens.collect());
        let value = |at: usize| match operands[at].strip_prefix("0x") {
            Some(hex) => i64::from_str_radix(hex, 16).unwrap(),
            None => operands[at]
                .parse::<i64>()
                .map_or_else(|_| registers[operands[at]].into(), |one| one & 0xffff_ffff),
        };
        let address = |text: &str| {
            text.split_once('+').map_or(0, |(_, offset)| offset.parse::<usize>().unwrap() / 4)
        };
        let taken = carry.take().filter(|_| parts[0].ends_with('c'));
        assert_eq!(taken.is_some(), ["addc", "subc", "madc"].contains(&parts[0]), "{statement}");
        let taken = taken.unwrap_or(0);
        let result = match parts[..] {
            ["", "reg", ..] | ["ld", "param", ..] | ["cvta", ..] | ["ret"] => continue,
            ["ld", "global", .., "u32" | "b32"] => {
                let (source, targets) = operands.split_last().unwrap();
                registers
                    .extend(targets.iter().copied().zip(memory[address(source)..].iter().copied()));
                continue;
            }
            ["st", "global", .., "u32" | "b32"] => {
                (1..operands.len())
                    .for_each(|at| memory[address(operands[0]) + at - 1] = value(at) as u32);
                continue;
            }
            ["mov", "u32" | "b32"] => value(1),
            ["add" | "addc", .., "u32"] => value(1) + value(2) + taken,
            ["sub" | "subc", .., "u32"] => value(1) - value(2) - taken,
            ["mad" | "madc", half, .., "u32"] => {
                let product = value(1) as u64 * value(2) as u64;
                i64::from((if half == "hi" { product >> 32 } else { product }) as u32)
                    + value(3)
                    + taken
            }
            ["slct", "u32", "s32"] => value(if value(3) as i32 >= 0 { 1 } else { 2 }),
            _ => panic!("unknown instruction: {statement}"),
        };
        carry = parts.contains(&"cc").then_some((result >> 32).abs());
        registers.insert(operands[0], result as u32);
    }
}

#[test]
fn the_emitted_ptx_agrees_with_big_integers() {
    let Some(nvrtc) = nvrtc(80) else { return };
    let mut groups = Group::ALL.to_vec();
    groups.dedup_by_key(|group| &group.parameters().modulus);
    for group in groups {
        let (p, limbs) = (&group.parameters().modulus, 2 * group.parameters().field_words);
        let program = format!("{}{PROBE}", source::prime(group, Syntax::Ptx, false));
        let (ptx, one) = (nvrtc.build(&program).unwrap().ptx, BigUint::from(1u8));
        assert!(ptx.contains("madc.hi.cc.u32"));
        let inverse = (&one << (32 * limbs)).modinv(p).unwrap();

        // Runs of full limbs give the longest carries, and those at the top the largest totals.
        let full = (&one << (p.bits() - 1)) - 1u8;
        let alternate = BigUint::new([0, u32::MAX].repeat(limbs / 2)) & &full;
        let random = BigUint::from_bytes_le(&reference::uniform_scalars(group, 1, 3)) % p;
        let values = [
            BigUint::ZERO,
            one.clone(),
            p - 1u8,
            (p >> 32 << 32) - 1u8,
            &alternate ^ &full,
            alternate,
            full,
            random,
        ];
        for (a, b) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b))) {
            let mut memory = (a + (b << (32 * limbs))).to_u32_digits();
            memory.resize(7 * limbs, 0);
            interpret(&ptx, &mut memory);
            let results: Vec<_> = memory.chunks(limbs).skip(2).map(BigUint::from_slice).collect();
            let products = [a * b, a * a, a * b + b * b].map(|product| product * &inverse % p);
            assert_eq!(results[..2], [(a + b) % p, (a + p - b) % p], "{group}: {a:x}, {b:x}");
            assert_eq!(results[2..], products, "{group}: {a:x}, {b:x}");
        }
    }
}
