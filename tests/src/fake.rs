//! Made-up secrets of the right shape, put together at run time so that no file holds one.

pub fn aws_access_key() -> String {
    ["AK", "IA", "Q7RZ", "M2XK", "5TWB", "N4HD"].concat()
}

pub fn github_token() -> String {
    ["gh", "p_", "x7Kq2MzR9bTd", "4WnY8cLf3HsJ", "6VgP1aEu5NoB"].concat()
}

pub fn anthropic_api_key() -> String {
    ["sk-", "ant-", "api03-", "madeUpForTests", "0q8Zr3Lw7Xc2Vb9Nm4Kd"].concat()
}
