"""The least squared distance between two sets of points over all rotations of one of them.

It is computed as their plain squared distance less what turning gains. Both come from differences of
coordinates, so identical sets give exactly 0 and near-identical ones keep their digits.
"""

from infoshape_dask.geometry.compiling import inline
from infoshape_dask.geometry.metrics.panels import Pair, feature
from infoshape_dask.geometry.simd import Lanes, anywhere, fma, select, sqrt, zeros

_SETTLED = 1e-7  # a step this small leaves about its square


@inline
def _gap_and_sum(pair: Pair, index: int) -> tuple[Lanes, Lanes]:
    one, many = feature(pair, index)
    return many - one, many + one


@inline
def planar_residual(pair: Pair, first: int, points: int) -> Lanes:
    """For `points` 2-D points that are consecutive features from `first`."""
    squares = sums = twist = zeros(pair[0])
    for index in range(first, first + 2 * points, 2):
        dx, sx = _gap_and_sum(pair, index)
        dy, sy = _gap_and_sum(pair, index + 1)
        squares += fma(dx, dx, dy * dy)
        sums += fma(sx, sx, sy * sy)
        twist += dx * sy - dy * sx
    inner, twist = (sums - squares) * 0.25, twist * 0.5
    reach = sqrt(fma(inner, inner, twist * twist))
    return _less(squares, select(inner > 0.0, twist * twist / (reach + inner), reach - inner))


@inline
def spatial_residual(pair: Pair, first: int, points: int) -> Lanes:
    """For 3-D points. The gain g is the largest root of g det(g + C) = vᵀ adj(g + C) v.

    That is the quaternion quartic, shifted so that no rotation is g = 0: v is the torque between the sets, and C
    the inertia tensor of their symmetrised cross-covariance.
    """
    squares = vx = vy = vz = xx = yy = zz = xy = xz = yz = zeros(pair[0])
    for index in range(first, first + 3 * points, 3):
        dx, sx = _gap_and_sum(pair, index)
        dy, sy = _gap_and_sum(pair, index + 1)
        dz, sz = _gap_and_sum(pair, index + 2)
        squares += fma(dx, dx, fma(dy, dy, dz * dz))
        vx, vy, vz = vx + (dy * sz - dz * sy), vy + (dz * sx - dx * sz), vz + (dx * sy - dy * sx)
        xx, yy, zz = xx + (sx * sx - dx * dx), yy + (sy * sy - dy * dy), zz + (sz * sz - dz * dz)
        xy, xz, yz = xy + (dx * dy - sx * sy), xz + (dx * dz - sx * sz), yz + (dy * dz - sy * sz)
    # The sums hold 2v and 2C, so the root is twice the gain.
    xx, yy, zz = yy + zz, xx + zz, xx + yy
    ax, ay, az = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    axy, axz, ayz = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - yz * xx
    torque, trace = fma(vx, vx, fma(vy, vy, vz * vz)), xx + yy + zz
    second = ax + ay + az - torque
    determinant = xx * ax + xy * axy + xz * axz
    first_order = determinant - trace * torque + _form(xx, yy, zz, xy, xz, yz, vx, vy, vz)
    constant = _form(ax, ay, az, axy, axz, ayz, vx, vy, vz)
    # From above, Newton's method descends to the largest root. Turning cannot gain more than all there is, nor,
    # where C is positive definite, more than vᵀC⁻¹v, which for like shapes is already close.
    bound = select(
        xx > 0.0,
        select(az > 0.0, select(determinant > 0.0, constant / determinant, squares), squares),
        squares,
    )
    root, step = select(bound > squares, squares, bound), squares
    for _ in range(60):
        value = fma(fma(fma(root + trace, root, second), root, first_order), root, 0.0 - constant)
        slope = fma(fma(fma(root, 4.0, 3.0 * trace), root, 2.0 * second), root, first_order)
        step = select(step > _SETTLED * squares, select(slope > 0.0, value / slope, 0.0), 0.0)
        root -= select(step > 0.0, step, 0.0)
        if not anywhere(step > _SETTLED * squares):
            break
    return _less(squares, 0.5 * select(zeros(pair[0]) > root, 0.0, root))


@inline
def _form(
    xx: Lanes, yy: Lanes, zz: Lanes, xy: Lanes, xz: Lanes, yz: Lanes, x: Lanes, y: Lanes, z: Lanes
) -> Lanes:
    return xx * x * x + yy * y * y + zz * z * z + 2.0 * (xy * x * y + xz * x * z + yz * y * z)


@inline
def _less(squares: Lanes, gain: Lanes) -> Lanes:
    return select(2.0 * gain > squares, 0.0, squares - 2.0 * gain)
