"""The basic kernels. `gamma=None` means 1 / n_features."""

from typing import ClassVar

from coterie.core._kernels import PARAMETERS, Terms, terms_of
from coterie.kernels._algebra import Kernel


class _Basic(Kernel):
    _kind: ClassVar[str]

    def _terms(self) -> Terms:
        return terms_of(self._kind, {name: getattr(self, name) for name in PARAMETERS[self._kind]})


class Linear(_Basic):
    """The dot product. It has no parameters.

    Examples
    --------
    >>> Linear()([[1, 2]], [[3, 4]])
    array([[11.]])
    """

    _kind = "linear"


class Polynomial(_Basic):
    """The polynomial kernel, (gamma a.b + coef0) ** degree.

    Parameters
    ----------
    degree : float, default=3
    gamma : float, optional
        By default 1 / n_features.
    coef0 : float, default=1.0

    Examples
    --------
    >>> Polynomial(degree=2, gamma=1)([[1, 2]], [[3, 4]])
    array([[144.]])
    """

    _kind = "poly"

    def __init__(self, degree: float = 3, gamma: float | None = None, coef0: float = 1.0) -> None:
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0


class RBF(_Basic):
    """The Gaussian kernel, exp(-gamma |a - b|^2).

    Parameters
    ----------
    gamma : float, optional
        By default 1 / n_features.

    Examples
    --------
    >>> RBF(gamma=0.5)([[0, 0]], [[1, 1]]).round(3)
    array([[0.368]])
    """

    _kind = "rbf"

    def __init__(self, gamma: float | None = None) -> None:
        self.gamma = gamma


class Sigmoid(_Basic):
    """The kernel tanh(gamma a.b + coef0), which is not positive semidefinite in general.

    Parameters
    ----------
    gamma : float, optional
        By default 1 / n_features.
    coef0 : float, default=1.0

    Examples
    --------
    >>> Sigmoid(gamma=1, coef0=0)([[1]], [[1]]).round(3)
    array([[0.762]])
    """

    _kind = "sigmoid"

    def __init__(self, gamma: float | None = None, coef0: float = 1.0) -> None:
        self.gamma = gamma
        self.coef0 = coef0


class Laplacian(_Basic):
    """The Laplacian kernel, exp(-gamma times the Manhattan distance).

    Parameters
    ----------
    gamma : float, optional
        By default 1 / n_features.

    Examples
    --------
    >>> Laplacian(gamma=0.25)([[0, 0]], [[2, 2]]).round(3)
    array([[0.368]])
    """

    _kind = "laplacian"

    def __init__(self, gamma: float | None = None) -> None:
        self.gamma = gamma


class Spectrum(_Basic):
    """The dot product of two strings' counts of substrings of exactly `length` characters.

    Parameters
    ----------
    length : int, default=3
        A shorter string has the value 0 with every string.
    normalize : bool, default=True
        Whether to divide by sqrt(K(s, s) K(t, t)).

    Examples
    --------
    >>> Spectrum(2, normalize=False)(["banana"], ["ananas", "bar"])
    array([[8., 1.]])
    """

    _kind = "spectrum"

    def __init__(self, length: int = 3, normalize: bool = True) -> None:
        self.length = length
        self.normalize = normalize


class Subsequence(_Basic):
    """The dot product over subsequences of exactly `length` characters, gaps allowed.

    Parameters
    ----------
    length : int, default=3
        A shorter string has the value 0 with every string.
    decay : float, default=0.5
        An occurrence weighs this to the power of the number of characters that it spans.
    normalize : bool, default=True
        Whether to divide by sqrt(K(s, s) K(t, t)).

    Examples
    --------
    >>> Subsequence(2, decay=0.5, normalize=False)(["cat"], ["car", "cat"])
    array([[0.0625  , 0.140625]])
    """

    _kind = "subsequence"

    def __init__(self, length: int = 3, decay: float = 0.5, normalize: bool = True) -> None:
        self.length = length
        self.decay = decay
        self.normalize = normalize
