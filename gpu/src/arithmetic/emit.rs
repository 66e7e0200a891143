//! A routine as source: PTX with the hardware's carry, or C with a 64-bit sum.

use super::{
    Operation::{self, *},
    Routine, Word,
};

/// How a routine's instructions are written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Syntax {
    Ptx,
    Portable,
}

impl Word {
    fn in_c(self) -> String {
        match self {
            Self::Limb(argument, index) => format!("{argument}.limb[{index}]"),
            Self::Constant(value) => format!("{value:#x}u"),
            Self::Value(number) => format!("v{number}"),
        }
    }
}

impl Routine {
    /// The function with this head, which returns a structure of limbs with this name.
    pub(crate) fn emit(&self, returned: &str, head: &str, syntax: Syntax) -> String {
        let (mut text, mut first) = (format!("{head} {{\n"), 0);
        for chain in &self.chains {
            let values: Vec<_> =
                (first..first + chain.len()).map(|at| Word::Value(at).in_c()).collect();
            text += &format!("u32 {};\n", values.join(", "));
            text += &match syntax {
                Syntax::Ptx => assembly(chain, &values),
                Syntax::Portable => portable(chain, &values),
            };
            first += chain.len();
        }
        let limbs: Vec<_> = self.result.iter().map(|word| word.in_c()).collect();
        text + &format!("{returned} result = {{{{{}}}}};\nreturn result;\n}}\n", limbs.join(", "))
    }
}

/// One statement, so that the compiler can put nothing between a carry and its use. The outputs
/// are written last, because they may share registers with the inputs.
fn assembly(chain: &[Operation], values: &[String]) -> String {
    let (mut inputs, mut lines) = (Vec::new(), format!("{{ .reg .u32 t<{}>;", chain.len()));
    let mut operand = |word: Word| match word {
        Word::Constant(value) => format!("{value:#x}"),
        _ => {
            if !inputs.contains(&word) {
                inputs.push(word);
            }
            format!("%{}", chain.len() + inputs.iter().take_while(|&&known| known != word).count())
        }
    };
    for (index, &operation) in chain.iter().enumerate() {
        let taken = if index > 0 { "c" } else { "" };
        let given = if index + 1 < chain.len() { ".cc" } else { "" };
        let (name, words) = match operation {
            Add(a, b) => (format!("add{taken}{given}.u32"), vec![a, b]),
            Subtract(a, b) => (format!("sub{taken}{given}.u32"), vec![a, b]),
            Low(a, b, c) => (format!("mad{taken}.lo{given}.u32"), vec![a, b, c]),
            High(a, b, c) => (format!("mad{taken}.hi{given}.u32"), vec![a, b, c]),
            Select(sign, a, b) => ("slct.u32.s32".to_owned(), vec![a, b, sign]),
        };
        let operands: Vec<_> = words.into_iter().map(&mut operand).collect();
        lines += &format!(" {name} t{index}, {};", operands.join(", "));
    }
    lines.extend((0..chain.len()).map(|index| format!(" mov.u32 %{index}, t{index};")));
    let outputs: Vec<_> = values.iter().map(|value| format!("\"=r\"({value})")).collect();
    let inputs: Vec<_> = inputs.iter().map(|word| format!("\"r\"({})", word.in_c())).collect();
    format!("asm volatile(\"{lines} }}\" : {} : {});\n", outputs.join(", "), inputs.join(", "))
}

/// The top half of `sum` is the carry. After a borrow it is all ones.
fn portable(chain: &[Operation], values: &[String]) -> String {
    let lines = chain.iter().zip(values).map(|(&operation, value)| {
        let sum = match operation {
            Add(a, b) => format!("(sum >> 32) + {} + {}", a.in_c(), b.in_c()),
            Subtract(a, b) => format!("(u64){} - {} - (sum >> 63)", a.in_c(), b.in_c()),
            Low(a, b, c) => {
                format!("(sum >> 32) + (u32)((u64){} * {}) + {}", a.in_c(), b.in_c(), c.in_c())
            }
            High(a, b, c) => {
                format!("(sum >> 32) + ((u64){} * {} >> 32) + {}", a.in_c(), b.in_c(), c.in_c())
            }
            Select(sign, a, b) => format!("{} >> 31 ? {} : {}", sign.in_c(), b.in_c(), a.in_c()),
        };
        format!("sum = {sum}; {value} = (u32)sum;\n")
    });
    format!("{{ u64 sum = 0;\n{}}}\n", lines.collect::<String>())
}
