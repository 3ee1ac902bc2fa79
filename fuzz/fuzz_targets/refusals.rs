//! Kept refusals, and their explanations. An input is a byte that picks the profile, then a request as it is kept.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use oncehook_fuzz::ends::{Ends, has_public_key, now};
use oncehook_fuzz::seed;
use oncehook_verify::KeptRequest;

/// Explaining tries many variants, so only this share of inputs gets it.
const EXPLAINED_ONE_IN: usize = 8;

static PROVIDERS: LazyLock<Vec<Ends>> = LazyLock::new(|| {
    let all = Ends::builtin();
    all.filter(|ends| !has_public_key(&ends.profile)).collect()
});

fuzz_target!(init: seed("refusals", seeds()), |input: &[u8]| check(input));

fn seeds() -> impl Iterator<Item = Vec<u8>> {
    PROVIDERS.iter().zip(0..).filter_map(|(ends, pick)| {
        let sent = ends.sign(ends.profile.sample())?;
        let stored = ends.verifier.keep(&sent.request())?;
        let kept = KeptRequest::read(&stored.clone().into()).unwrap();
        assert!(ends.verifier.verify(kept.request(now())).is_ok());
        Some([vec![pick], stored].concat())
    })
}

fn check(input: &[u8]) {
    let Some((&pick, stored)) = input.split_first() else {
        return;
    };
    let ends = &PROVIDERS[usize::from(pick) % PROVIDERS.len()];
    let Some(kept) = KeptRequest::read(&stored.to_vec().into()) else {
        return;
    };
    let passes = |kept: &KeptRequest| ends.verifier.verify(kept.request(now())).is_ok();

    // Keeping a request loses neither its body nor its signature. A token is kept only as a seal, which is not kept twice.
    if let Some(again) = ends.verifier.keep(&kept.request(now())) {
        let again = KeptRequest::read(&again.into()).unwrap();
        assert_eq!(again.body(), kept.body());
        if ends.profile.algorithm() != "token" && passes(&kept) {
            assert!(passes(&again), "{:?}", ends.profile);
        }
    }

    if stored.len().is_multiple_of(EXPLAINED_ONE_IN)
        && let Some(explanation) = ends.verifier.explain_kept(&kept, now())
    {
        let said = explanation.to_string();
        assert!(!said.contains(&ends.secret), "{said}");
    }
}
