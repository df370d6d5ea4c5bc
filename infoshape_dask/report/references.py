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
    "Myronenko and Song 2010": "Myronenko, A. and Song, X. (2010). Point set registration: coherent point drift. "
    "IEEE Transactions on Pattern Analysis and Machine Intelligence 32, 2262–2275.",
    "Peter and Rangarajan 2006": "Peter, A. and Rangarajan, A. (2006). Shape analysis using the Fisher-Rao "
    "Riemannian metric: unifying shape representation and deformation. IEEE International Symposium on "
    "Biomedical Imaging.",
    "Rousseeuw 1987": "Rousseeuw, P. J. (1987). Silhouettes: a graphical aid to the interpretation and "
    "validation of cluster analysis. Journal of Computational and Applied Mathematics 20, 53–65.",
    "Ward 1963": "Ward, J. H. (1963). Hierarchical grouping to optimize an objective function. Journal of the "
    "American Statistical Association 58, 236–244.",
    "Collyer and Adams 2018": "Collyer, M. L. and Adams, D. C. (2018). RRPP: an R package for fitting linear "
    "models to high-dimensional data using residual randomization. Methods in Ecology and Evolution 9, 1772–1779.",
    "Drake and Klingenberg 2008": "Drake, A. G. and Klingenberg, C. P. (2008). The pace of morphological change: "
    "historical transformation of skull shape in St Bernard dogs. Proceedings of the Royal Society B 275, 71–76.",
    "Klingenberg and McIntyre 1998": "Klingenberg, C. P. and McIntyre, G. S. (1998). Geometric morphometrics of "
    "developmental instability: analyzing patterns of fluctuating asymmetry with Procrustes methods. Evolution 52, "
    "1363–1375.",
    "Klingenberg, Barluenga and Meyer 2002": "Klingenberg, C. P., Barluenga, M. and Meyer, A. (2002). Shape "
    "analysis of symmetric structures: quantifying variation among individuals and asymmetry. Evolution 56, "
    "1909–1920.",
    "McArdle and Anderson 2001": "McArdle, B. H. and Anderson, M. J. (2001). Fitting multivariate models to "
    "community data: a comment on distance-based redundancy analysis. Ecology 82, 290–297.",
    "Rohlf and Corti 2000": "Rohlf, F. J. and Corti, M. (2000). Use of two-block partial least-squares to study "
    "covariation in shape. Systematic Biology 49, 740–753.",
    "Westfall and Young 1993": "Westfall, P. H. and Young, S. S. (1993). Resampling-Based Multiple Testing. Wiley.",
}


def cited(text: str) -> list[str]:
    """The works that `text` cites, as "Goodall (1991)" or "(Goodall 1991)", in alphabetical order."""
    plain = re.sub(r"[()]|'s\b", "", text)
    return sorted(work for citation, work in _WORKS.items() if citation in plain)
