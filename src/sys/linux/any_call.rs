//! C functions that stand in for others whose signature is unknown.

/// The registers that can hold arguments, and the first words on the stack. Those past the real arguments are
/// whatever was there.
pub struct AnyArguments([u64; 24], [f64; 8]);

pub trait Handler {
    /// # Safety
    /// `arguments` are those of a call of the nth stand-in.
    unsafe fn run(nth: usize, arguments: &AnyArguments) -> u64;
}

pub const STAND_INS: usize = 64;

macro_rules! functions {
    ([$($word:ident)*] [$($real:ident)*] [$($nth:literal)*]) => {
        type Function = unsafe extern "C-unwind" fn($($word: u64,)* $($real: f64),*) -> u64;

        unsafe extern "C-unwind" fn function<H: Handler, const NTH: usize>($($word: u64,)* $($real: f64),*) -> u64 {
            // SAFETY: this is the nth stand-in.
            unsafe { H::run(NTH, &AnyArguments([$($word),*], [$($real),*])) }
        }

        /// The address of a C function that gives `H` its arguments.
        pub fn stand_in<H: Handler>(nth: usize) -> usize {
            let all: [Function; STAND_INS] = [$(function::<H, $nth>),*];
            all[nth] as usize
        }

        impl AnyArguments {
            pub fn first_words(&self) -> [usize; 4] {
                std::array::from_fn(|nth| self.0[nth] as usize)
            }

            /// # Safety
            /// `function` may be called with the real arguments, and returns a word or nothing.
            pub unsafe fn pass_to(&self, function: usize) -> u64 {
                let AnyArguments([$($word),*], [$($real),*]) = *self;
                // SAFETY: the caller's promise. A C function ignores arguments past its own.
                unsafe { std::mem::transmute::<usize, Function>(function)($($word,)* $($real),*) }
            }
        }
    };
}

functions! {
    [a b c d e f g h i j k l m n o p q r s t u v w x] [f0 f1 f2 f3 f4 f5 f6 f7]
    [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
     32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63]
}
