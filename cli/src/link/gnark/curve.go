// `bucketworks link gnark` added this file.

package bn254

import (
	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"github.com/consensys/gnark-crypto/internal/bucketworks"
)

func (p *G1Jac) bucketworksMultiExp(points []G1Affine, scalars []fr.Element, config ecc.MultiExpConfig) bool {
	sum := bucketworks.MultiExp("bn254-g1", points, scalars, config.NbTasks)
	if sum != nil {
		p.FromAffine(sum)
	}
	return sum != nil
}

func (p *G2Jac) bucketworksMultiExp(points []G2Affine, scalars []fr.Element, config ecc.MultiExpConfig) bool {
	sum := bucketworks.MultiExp("bn254-g2", points, scalars, config.NbTasks)
	if sum != nil {
		p.FromAffine(sum)
	}
	return sum != nil
}
