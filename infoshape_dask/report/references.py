"""The works that the methods paragraph may cite."""

import re

_WORKS = {
    "Amari 1985": "Amari, S. (1985). Differential-Geometrical Methods in Statistics. Springer.",
    "Bookstein 1989": "Bookstein, F. L. (1989). Principal warps: thin-plate splines and the decomposition of "
    "deformations. IEEE Transactions on Pattern Analysis and Machine Intelligence 11, 567–585.",
    "De Sanctis and Gattone 2020": "De Sanctis, A. and Gattone, S. A. (2020). Information geometry tools for "
    "shape analysis. Nonlinear Phenomena in Complex Systems 23, 243–250.",
    "Dryden and Mardia 1998": "Dryden, I. L. and Mardia, K. V. (1998). Statistical Shape Analysis. Wiley.",
    "Goodall 1991": "Goodall, C. R. (1991). Procrustes methods in the statistical analysis of shape. Journal "
    "of the Royal Statistical Society B 53, 285–339.",
    "Hubert and Arabie 1985": "Hubert, L. and Arabie, P. (1985). Comparing partitions. Journal of "
    "Classification 2, 193–218.",
    "Kaufman and Rousseeuw 1990": "Kaufman, L. and Rousseeuw, P. J. (1990). Finding Groups in Data. Wiley.",
    "McLachlan and Basford 1988": "McLachlan, G. J. and Basford, K. E. (1988). Mixture Models: Inference and "
    "Applications to Clustering. Marcel Dekker.",
    "Peter and Rangarajan 2006": "Peter, A. and Rangarajan, A. (2006). Shape analysis using the Fisher-Rao "
    "Riemannian metric: unifying shape representation and deformation. IEEE International Symposium on "
    "Biomedical Imaging.",
    "Rousseeuw 1987": "Rousseeuw, P. J. (1987). Silhouettes: a graphical aid to the interpretation and "
    "validation of cluster analysis. Journal of Computational and Applied Mathematics 20, 53–65.",
    "Ward 1963": "Ward, J. H. (1963). Hierarchical grouping to optimize an objective function. Journal of the "
    "American Statistical Association 58, 236–244.",
}


def cited(text: str) -> list[str]:
    """The works that `text` cites, as "Goodall (1991)" or "(Goodall 1991)", in alphabetical order."""
    plain = re.sub(r"[()]|'s\b", "", text)
    return [work for citation, work in _WORKS.items() if citation in plain]
