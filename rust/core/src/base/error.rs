//! Every way in which a call can fail.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Bad input, a bad parameter or a bad file. The text names the cause.
    #[error("{0}")]
    Invalid(String),
    #[error("rows have {given} features, not {expected}")]
    Width { given: usize, expected: usize },
    #[error("the model has not learned any row yet")]
    NotFitted,
    #[error("no live point has id {0}")]
    UnknownId(i64),
    #[error("interrupted")]
    Interrupted,
    #[error("{0}")]
    Memory(String),
}

impl Error {
    /// `[]` has no width to be wrong.
    pub fn unless_width(given: usize, expected: usize) -> Result<()> {
        if given == expected || given == 0 { Ok(()) } else { Err(Self::Width { given, expected }) }
    }

    /// A complaint about the rows of `X`, as one about those of another argument.
    pub fn about(self, name: &str) -> Self {
        match self {
            Self::Invalid(text) => Self::Invalid(text.replace("of X", &format!("of {name}"))),
            other => other,
        }
    }
}

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::base::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;

/// Refuses a job up front when the allocator cannot grant its memory; a failure later would abort.
pub fn ensure_memory(bytes: f64, job: &str, alternative: &str) -> Result<()> {
    const WORTH_ASKING: f64 = 16e6;
    if bytes < WORTH_ASKING {
        return Ok(());
    }
    let mut probe = Vec::<u8>::new();
    let granted = probe.try_reserve_exact(bytes as usize).is_ok();
    // An unused allocation may be optimised into a success.
    std::hint::black_box(&probe);
    granted.then_some(()).ok_or_else(|| {
        let gib = bytes / f64::from(1 << 30);
        Error::Memory(format!("{job} needs {gib:.2} GiB of memory; {alternative}"))
    })
}
