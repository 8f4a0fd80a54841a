//! The provider itself would be here. Its end-to-end test is in `e2e/`.
