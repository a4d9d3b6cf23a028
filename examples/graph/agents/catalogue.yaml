name: catalogue
description: Answers questions about an imaginary company's services and teams.
knowledge: [platform]
