//! What each type of op does with values that are not finite. These are facts of the ops' definitions.
//!
//! They settle only what the graph and its measurements leave open. An op that is in no list is ordinary
//! arithmetic, which passes such values on.

use crate::names::op_family;

/// Where an op's output comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Computes,
    Constant,
    ReadsVariable,
    /// Brings data in from outside the graph.
    Loads,
    Placeholder,
    /// Gives back a tensor that went into a list or an optional, or came from another device.
    Unwraps,
    /// Runs other graphs, and returns their results.
    RunsGraphs,
    /// Its output holds no floats, or does not depend on its input's values.
    Forgets,
    /// Like `Forgets`, and the program is looking for NaN.
    Tests,
    WritesVariable,
    /// Hands its input to the caller, or raises over it.
    Returns,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Semantics {
    pub role: Role,
    /// It only rearranges elements, so it can make nothing new.
    pub moves: bool,
    /// A mask's infinity is expected in its output.
    pub carries_masks: bool,
    /// Any element that is not finite makes its output not finite.
    pub never_hides: bool,
    /// Finite inputs of ordinary size can give NaN.
    pub makes_nan: bool,
    /// Finite inputs of ordinary size can give an infinity.
    pub makes_inf: bool,
    pub divides: bool,
}

const REARRANGES: &str = "identity identityn stopgradient snapshot reshape transpose tile fill broadcastto expanddims \
    squeeze concat pack reverse roll ensureshape";
const PICKS: &str = "select stridedslice slice gather gathernd split splitv unpack pad mirrorpad matrixbandpart \
    matrixsetdiag tensorscatterupdate onehot topk max min maximum minimum maxpool clipbyvalue";
const SHIFTS: &str = "add addn biasadd sub mul realdiv neg cast logsoftmax";
const NEVER_HIDES: &str = "add addn biasadd sub mul neg abs square squareddifference matmul batchmatmul einsum sum mean \
    cumsum l2loss";
const MAKES_NAN: &str = "log log1p sqrt rsqrt pow acos asin acosh atanh mod floormod xlogy xlog1py igamma igammac betainc \
    zeta polygamma erfinv ndtri cholesky matrixinverse matrixsolve matrixtriangularsolve matrixsquareroot";
const MAKES_INF: &str = "log log1p exp expm1 rsqrt pow reciprocal inv atanh sinh cosh lgamma digamma xlogy xlog1py erfinv \
    ndtri logmatrixdeterminant prod cumprod";
const DIVIDES: &str = "realdiv div floordiv xdivy";
const FORGETS: &str = "shape shapen size rank equal notequal less lessequal greater greaterequal approximateequal argmax \
    argmin where oneslike zeroslike intopk multinomial statelessmultinomial bucketize asstring broadcastgradientargs";

impl Semantics {
    pub fn of(op_type: &str) -> Self {
        // A gradient op such as `SqrtGrad` is not its forward op.
        let family = op_family(&op_type.replace("Grad", "grad"));
        let is = |list: &str| list.split(' ').any(|name| name == family);
        let starts = |list: &str| list.split(' ').any(|start| family.starts_with(start));
        let role = match () {
            () if is("const hostconst") => Role::Constant,
            () if is("readvariableop resourcegather resourcegathernd variable") => Role::ReadsVariable,
            () if is("arg restore stringtonumber")
                || starts("iteratorgetnext multideviceiteratorgetnext decode parse queuedequeue") =>
            {
                Role::Loads
            }
            () if starts("placeholder") => Role::Placeholder,
            () if is("optionalgetvalue recv hostrecv stackpop") || starts("tensorlist tensorarray") => Role::Unwraps,
            () if is(
                "while statelesswhile if statelessif case statelesscase partitionedcall statefulpartitionedcall",
            ) =>
            {
                Role::RunsGraphs
            }
            () if is("isfinite isnan isinf") => Role::Tests,
            () if is(FORGETS) => Role::Forgets,
            () if starts(
                "assign resourceapply resourcesparseapply resourcescatter apply sparseapply resourcestridedsliceassign",
            ) =>
            {
                Role::WritesVariable
            }
            () if is("retval checknumerics") => Role::Returns,
            () => Role::Computes,
        };
        let (moves, divides) = (is(REARRANGES) || is(PICKS), is(DIVIDES));
        let is_singular_gradient = is("sqrtgrad rsqrtgrad reciprocalgrad invgrad");
        Self {
            role,
            moves,
            carries_masks: moves || is(SHIFTS) || role != Role::Computes,
            never_hides: is(REARRANGES) || is(NEVER_HIDES) || family == "cast",
            makes_nan: is(MAKES_NAN) || divides || is_singular_gradient,
            makes_inf: is(MAKES_INF) || divides || is_singular_gradient,
            divides,
        }
    }

    /// Whether it takes floats only, so that a missing trace means that a filter left it out.
    pub fn is_always_traced(op_type: &str) -> bool {
        matches!(
            op_type,
            "Log"
                | "Log1p"
                | "Exp"
                | "Sqrt"
                | "Rsqrt"
                | "RealDiv"
                | "Softmax"
                | "Tanh"
                | "Sigmoid"
                | "MatMul"
                | "BiasAdd"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_share_their_semantics_and_gradients_do_not() {
        assert!(Semantics::of("SelectV2").moves && Semantics::of("BatchMatMulV2").never_hides);
        assert!(Semantics::of("StopGradient").moves && !Semantics::of("MaxPoolGrad").moves);
        assert!(Semantics::of("SqrtGrad").makes_inf && !Semantics::of("Sqrt").makes_inf);
        assert_eq!(Semantics::of("ResourceApplyGradientDescent").role, Role::WritesVariable);
        assert_eq!(Semantics::of("_Retval").role, Role::Returns);
    }
}
